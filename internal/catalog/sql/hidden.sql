-- The schemas that the account cannot use, under any role that it can take.
WITH roles AS MATERIALIZED (SELECT oid FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER'))
SELECT nspname AS name FROM pg_namespace n
WHERE nspname <> 'pg_catalog' AND NOT EXISTS (SELECT FROM roles WHERE has_schema_privilege(roles.oid, n.oid, 'USAGE'))
