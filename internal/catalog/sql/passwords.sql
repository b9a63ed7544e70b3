-- Where this account can see a password. $1 is a pattern that finds one; $2 names the settings that may hold one.
SELECT
  CASE WHEN pg_has_role('pg_read_all_settings', 'USAGE') THEN EXISTS (
    SELECT FROM unnest($2::text[]) AS name
    WHERE current_setting(name, true) ~* $1 OR name = 'ssl_passphrase_command' AND current_setting(name, true) <> '')
  ELSE false END AS settings,
  EXISTS (SELECT FROM pg_user_mappings WHERE umoptions::text ~* $1) AS userMappings,
  EXISTS (SELECT FROM pg_stats
    WHERE schemaname = 'pg_catalog' AND tablename IN ('pg_authid', 'pg_user_mapping', 'pg_subscription')
      AND attname IN ('rolpassword', 'umoptions', 'subconninfo')
      AND num_nonnulls(most_common_vals, histogram_bounds, most_common_elems) > 0) AS statistics,
  has_column_privilege('pg_subscription', 'subconninfo', 'SELECT') AS seesSubscriptions
