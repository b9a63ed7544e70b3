-- Every function, built-in ones too, as a fast-path call names it.
SELECT p.oid::int8, quote_ident(n.nspname) || '.' || quote_ident(p.proname) AS name, p.pronargs AS args
FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
