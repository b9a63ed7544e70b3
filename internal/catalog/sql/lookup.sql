-- Whether each thing named $2 is a plain table. $1 is its schema, or empty for any. $3 asks for what a call may name.
SELECT c.relkind IN ('r', 'S')
  AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid)
  AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid)
  -- Of the database's own types, only an enum without casts is sure to run no code.
  AND NOT EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND a.atttypid >= 16384 AND (
    (SELECT typtype FROM pg_type WHERE oid = a.atttypid) <> 'e'
    OR EXISTS (SELECT FROM pg_cast WHERE a.atttypid IN (castsource, casttarget))))
FROM pg_class c
WHERE NOT $3::bool AND c.relname = $2::name AND c.relkind NOT IN ('i', 'I')
  AND ($1::name IN ('', 'pg_temp') OR c.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1))
UNION ALL SELECT false FROM pg_proc WHERE $3 AND proname = $2
UNION ALL SELECT false FROM pg_type WHERE $3 AND typname = $2
