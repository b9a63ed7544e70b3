-- Changes whenever a row that the other queries read does: every update gives a row a new xmin.
-- 16384 is the lowest OID of an object that initdb did not make.
SELECT current_setting('server_version_num')::int AS version,
  count(*) || ':' || coalesce(sum(hashint8(xmin::text::int8)), 0) || ':' || pg_postmaster_start_time()
    || ARRAY(SELECT oid FROM pg_roles WHERE rolsuper ORDER BY oid)::text AS fingerprint
FROM (
  SELECT xmin FROM pg_class WHERE oid >= 16384 AND relkind NOT IN ('i', 'I', 't')
  UNION ALL SELECT xmin FROM pg_proc WHERE oid >= 16384
  UNION ALL SELECT xmin FROM pg_rewrite WHERE oid >= 16384
  UNION ALL SELECT xmin FROM pg_type WHERE oid >= 16384
  UNION ALL SELECT xmin FROM pg_operator WHERE oid >= 16384
  UNION ALL SELECT xmin FROM pg_cast WHERE oid >= 16384
  UNION ALL SELECT xmin FROM pg_aggregate WHERE aggfnoid >= 16384
  UNION ALL SELECT xmin FROM pg_constraint WHERE contypid >= 16384
  UNION ALL SELECT xmin FROM pg_namespace
  UNION ALL SELECT xmin FROM pg_auth_members
  UNION ALL SELECT xmin FROM pg_database WHERE datname = current_database()
  UNION ALL SELECT xmin FROM pg_inherits
  UNION ALL SELECT xmin FROM pg_foreign_data_wrapper
  UNION ALL SELECT xmin FROM pg_depend WHERE refclassid = 'pg_extension'::regclass
  UNION ALL SELECT xmin FROM pg_depend WHERE refclassid = 'pg_type'::regclass AND refobjid >= 16384 AND objsubid > 0
) AS rows
