-- The commands for one executor's runs, oldest first. A sender removes its command once it has the
-- verdict; one that is still here after a minute has lost its sender, and must not act much later.
WITH expired AS (
    DELETE FROM callboard.messages WHERE place IN (
        SELECT place FROM callboard.messages WHERE sent_at < now() - interval '1 minute' FOR UPDATE SKIP LOCKED)
)
SELECT run, envelope FROM callboard.messages
WHERE sent_at >= now() - interval '1 minute' AND (SELECT owner FROM callboard.runs WHERE key = messages.run) = $1
ORDER BY place
