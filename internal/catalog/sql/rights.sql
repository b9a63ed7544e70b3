-- What the account can read and create.
WITH tables AS (
  SELECT c.oid, c.relkind, c.relowner, c.relnamespace, c.reltuples, n.nspname, format('%I.%I', n.nspname, c.relname) AS name,
    has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT') AS readable
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
    AND NOT EXISTS (SELECT FROM pg_depend d WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e')
), me AS (
  SELECT oid, rolsuper FROM pg_roles WHERE rolname = current_user
), owner AS (
  -- A right to create that everyone has does not make an account one for migrations.
  SELECT t.relowner AS oid FROM tables t, me
  WHERE NOT me.rolsuper AND t.relkind IN ('r', 'p') AND has_schema_privilege(t.relnamespace, 'CREATE')
    AND (pg_has_role(t.relowner, 'MEMBER') OR NOT has_schema_privilege('public', t.relnamespace, 'CREATE'))
    AND NOT EXISTS (SELECT FROM pg_default_acl a WHERE a.defaclrole = me.oid AND a.defaclobjtype = 'r')
  GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1
)
SELECT quote_ident(session_user) AS login, quote_ident(current_user) AS role, pg_is_in_recovery() AS standby,
  ARRAY(SELECT DISTINCT m.roleid::regrole::text FROM pg_auth_members m, me
    WHERE m.member = me.oid AND pg_has_role('pg_read_all_stats', 'USAGE') AND pg_has_role(m.roleid, 'pg_read_all_stats', 'USAGE')) AS monitors,
  ARRAY(SELECT DISTINCT quote_ident(nspname) FROM tables ORDER BY 1) AS schemas,
  (SELECT count(*) FROM tables WHERE readable) AS readable,
  ARRAY(
    SELECT json_build_object('name', t.name, 'filled', t.reltuples > 0 OR pg_stat_get_live_tuples(t.oid) > 0 OR t.reltuples < 0 AND pg_relation_size(t.oid) > 0,
      'policy', EXISTS (
        SELECT FROM pg_policy p, unnest(p.polroles) AS r
        WHERE p.polrelid = t.oid AND p.polpermissive AND p.polcmd IN ('r', '*') AND CASE WHEN r = 0 THEN true ELSE pg_has_role(r, 'USAGE') END))
    FROM tables t WHERE t.readable AND row_security_active(t.oid) ORDER BY t.name) AS secured,
  (SELECT quote_ident(r.rolname) FROM owner JOIN pg_roles r USING (oid), me WHERE r.oid <> me.oid AND NOT r.rolsuper
    AND NOT pg_has_role(r.oid, me.oid, 'USAGE')) AS owner,
  (SELECT pg_has_role(session_user, oid, 'MEMBER') FROM owner) AS ownermember,
  ARRAY(SELECT json_build_object('schema', n.nspname, 'name', p.proname) FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace) AS routines
