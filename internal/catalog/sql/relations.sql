-- postgres.Relation. Reading a table also reads its partitions and children, which may be files.
WITH RECURSIVE files AS (
  SELECT t.ftrelid AS oid
  FROM pg_foreign_table t
  JOIN pg_foreign_server s ON s.oid = t.ftserver
  JOIN pg_foreign_data_wrapper w ON w.oid = s.srvfdw
  JOIN pg_proc handler ON handler.oid = w.fdwhandler
  WHERE handler.prosrc = 'file_fdw_handler'
  UNION
  SELECT i.inhparent FROM pg_inherits i JOIN files ON files.oid = i.inhrelid
)
SELECT c.oid::int8, n.nspname AS schema, c.relname AS name, c.reltype::int8 AS rowType,
  CASE WHEN c.relkind = 'v' THEN 'view' WHEN c.relkind = 'm' THEN 'materialized view'
    WHEN c.oid IN (SELECT oid FROM files) THEN 'file table' ELSE 'table' END AS kind
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
ORDER BY c.oid
