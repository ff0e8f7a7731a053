-- A batch's runs in groups that stand alike. A run whose row has left the file has no place.
SELECT listed.place IS NOT NULL AS listed, status, open, lock_file,
    queue IS NOT NULL AND owner IS NULL AND NOT abandoned AS is_let_go,
    warned, count(*) AS runs, min(listed.place) AS first_place,
    sum(input_tokens)::bigint AS input_tokens, sum(output_tokens)::bigint AS output_tokens,
    sum(cached_tokens)::bigint AS cached_tokens, sum(nano_usd)::bigint AS nano_usd,
    ARRAY[sum(reused_usage[1]), sum(reused_usage[2]), sum(reused_usage[3]), sum(reused_usage[4])]::bigint[] AS reused_usage,
    ARRAY[sum(actions[1]), sum(actions[2]), sum(actions[3]), sum(actions[4])]::bigint[] AS actions,
    code, model, min(outdated_tool) AS outdated_tool,
    (extract(epoch FROM max(updated_at)) * 1000)::bigint AS updated_at
FROM callboard.runs
LEFT JOIN callboard.batch_rows AS listed ON listed.batch = $1 AND listed.run = runs.key
LEFT JOIN callboard.executors ON executors.id = runs.owner AND lease_until > clock_timestamp()
WHERE runs.batch = $1
GROUP BY 1, 2, 3, 4, 5, 6, code, model, outdated_tool IS NULL
