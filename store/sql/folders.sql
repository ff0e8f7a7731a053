-- Each folder in which runs or batches were launched, with its newest run that has asked a model or made a call.
SELECT folders.cwd, workflow, id FROM (
    SELECT coalesce(batches.cwd, runs.cwd) AS cwd,
        coalesce(max(runs.key) FILTER (WHERE input_tokens > 0), max(runs.key) FILTER (WHERE nodes > 0)) AS sample
    FROM callboard.runs LEFT JOIN callboard.batches ON batches.key = runs.batch
    GROUP BY 1
) AS folders LEFT JOIN callboard.runs ON runs.key = sample
