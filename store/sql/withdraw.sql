-- Takes a command back, unless the run has been claimed since the sender looked: a new owner may
-- have read it. The lock keeps a claim from slipping in between.
WITH unclaimed AS (
    SELECT FROM callboard.runs WHERE key = $1 AND epoch = $2 AND head = $3 FOR SHARE
), removed AS (
    DELETE FROM callboard.messages WHERE place = $4 AND EXISTS (SELECT FROM unclaimed)
)
SELECT EXISTS (SELECT FROM unclaimed)
