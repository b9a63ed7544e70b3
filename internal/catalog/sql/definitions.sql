-- The objects whose definitions take locks to print.
SELECT ev_class::int8 AS oid, false AS function, xmin::text AS version
FROM pg_rewrite WHERE ev_class >= 16384 AND ev_type = '1'
UNION ALL
SELECT p.oid::int8, true, p.xmin::text
FROM pg_proc p
WHERE p.oid >= 16384 AND p.prosqlbody IS NOT NULL
