-- postgres.Cast
SELECT c.castsource::int8 AS source, c.casttarget::int8 AS target, t.typname AS targetName,
  c.castcontext = 'i' AS implicit, c.castcontext = 'a' AS assignment,
  c.castsource < 16384 AND s.typtype IN ('p', 'c') AS fromSystemRow,
  json_build_object('oid', p.oid::int8, 'name', p.proname) AS function
FROM pg_cast c JOIN pg_type s ON s.oid = c.castsource JOIN pg_type t ON t.oid = c.casttarget
LEFT JOIN pg_proc p ON p.oid = c.castfunc
WHERE c.oid >= 16384
ORDER BY c.oid
