-- postgres.Operator
SELECT n.nspname AS schema, o.oprname AS name, o.oprleft::int8 AS left, o.oprright::int8 AS right,
  (SELECT json_agg(json_build_object('oid', p.oid::int8, 'name', p.proname) ORDER BY related.oid)
   FROM pg_operator related JOIN pg_proc p ON p.oid = related.oprcode
   WHERE related.oid IN (o.oid, o.oprcom, o.oprnegate)) AS functions
FROM pg_operator o JOIN pg_namespace n ON n.oid = o.oprnamespace
WHERE o.oid >= 16384
ORDER BY o.oid
