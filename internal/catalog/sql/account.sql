-- The server's version, and the account's rights beyond its tables.
SELECT split_part(current_setting('server_version'), ' ', 1) AS version,
  CASE WHEN rolsuper THEN ARRAY['superuser'] ELSE
    array_remove(ARRAY[
      CASE WHEN rolcreaterole THEN 'CREATEROLE' END, CASE WHEN rolcreatedb THEN 'CREATEDB' END,
      CASE WHEN rolreplication THEN 'REPLICATION' END, CASE WHEN rolbypassrls THEN 'BYPASSRLS' END], NULL)
    || ARRAY(
      SELECT 'member of ' || g.rolname FROM pg_roles g
      WHERE pg_has_role(g.oid, 'MEMBER') AND (g.rolsuper OR g.rolname IN (
        'pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program', 'pg_signal_backend',
        'pg_read_all_data', 'pg_write_all_data', 'pg_create_subscription'))
      ORDER BY 1)
  END AS powers
FROM pg_roles WHERE rolname = current_user
