-- postgres.Type
WITH parts (whole, part) AS (
  SELECT oid, typbasetype FROM pg_type
  UNION SELECT oid, typelem FROM pg_type
  UNION SELECT rngtypid, rngsubtype FROM pg_range
  UNION SELECT rngmultitypid, rngtypid FROM pg_range
  UNION SELECT c.reltype, a.atttypid FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
  UNION SELECT child.reltype, parent.reltype
    FROM pg_inherits i JOIN pg_class child ON child.oid = i.inhrelid JOIN pg_class parent ON parent.oid = i.inhparent
)
SELECT t.oid::int8, n.nspname AS schema, t.typname AS name, t.typtype = 'c' AS row, t.typtype = 'd' AS domain, p.parts,
  t.typbasetype < 16384 AND base.typtype = 'c' AS overSystemRow,
  CASE WHEN t.typtype = 'd' THEN ARRAY(
    SELECT pg_get_expr(conbin, 0) FROM pg_constraint WHERE contypid = t.oid AND contype = 'c' ORDER BY oid) END AS checks
FROM pg_type t
JOIN pg_namespace n ON n.oid = t.typnamespace
LEFT JOIN pg_type base ON base.oid = t.typbasetype
LEFT JOIN (SELECT whole, array_agg(part::int8 ORDER BY part) AS parts FROM parts WHERE part >= 16384 GROUP BY whole) p
  ON p.whole = t.oid
WHERE t.oid >= 16384
ORDER BY t.oid
