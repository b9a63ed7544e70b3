-- postgres.Relation. Reading a table also reads its partitions and children, which may be foreign.
WITH RECURSIVE reached AS (
  SELECT t.ftrelid AS oid, w.fdwhandler AS handler
  FROM pg_foreign_table t
  JOIN pg_foreign_server s ON s.oid = t.ftserver
  JOIN pg_foreign_data_wrapper w ON w.oid = s.srvfdw
  UNION
  SELECT i.inhparent, reached.handler FROM pg_inherits i JOIN reached ON reached.oid = i.inhrelid
), wrapped AS (
  SELECT reached.oid, bool_or(p.prosrc = 'file_fdw_handler') AS file,
    json_agg(json_build_object('oid', p.oid::int8, 'name', p.proname) ORDER BY p.oid) AS handlers
  FROM reached JOIN pg_proc p ON p.oid = reached.handler
  GROUP BY reached.oid
)
SELECT c.oid::int8, n.nspname AS schema, c.relname AS name, c.reltype::int8 AS rowType, wrapped.handlers,
  CASE WHEN c.relkind = 'v' THEN 'view' WHEN c.relkind = 'm' THEN 'materialized view'
    WHEN wrapped.file THEN 'file table' WHEN NOT wrapped.file THEN 'foreign table' ELSE 'table' END AS kind
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace LEFT JOIN wrapped ON wrapped.oid = c.oid
WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
ORDER BY c.oid
