-- postgres.Function
SELECT p.oid::int8, n.nspname AS schema, p.proname AS name, l.lanname AS language, e.extname AS extension,
  p.provolatile = 'v' AS volatile, p.prosecdef AS securityDefiner, p.prokind = 'p' AS procedure,
  p.proargtypes::oid[]::int8[] AS argTypes, p.proargnames AS argNames,
  p.pronargdefaults AS optional, pg_get_expr(p.proargdefaults, 0) AS defaults, p.provariadic <> 0 AS variadic,
  first.oid < 16384 AND (first.typtype IN ('p', 'c') OR element.typtype = 'c') AS takesAnyRow,
  (p.prorettype || p.proallargtypes)::int8[] AS resultTypes,
  CASE WHEN l.lanname IN ('sql', 'internal') THEN p.prosrc END AS body, p.prosqlbody IS NOT NULL AS standard,
  p.proconfig AS settings,
  (SELECT json_agg(json_build_object('oid', s.oid::int8, 'name', s.proname) ORDER BY s.oid)
   FROM pg_aggregate a JOIN pg_proc s ON s.oid = ANY (ARRAY[a.aggtransfn, a.aggfinalfn, a.aggcombinefn, a.aggserialfn,
     a.aggdeserialfn, a.aggmtransfn, a.aggminvtransfn, a.aggmfinalfn, (SELECT oprcode FROM pg_operator WHERE oid = a.aggsortop)]::oid[])
   WHERE a.aggfnoid = p.oid AND p.prokind = 'a') AS support
FROM pg_proc p
JOIN pg_namespace n ON n.oid = p.pronamespace
JOIN pg_language l ON l.oid = p.prolang
LEFT JOIN pg_type first ON first.oid = p.proargtypes[0]
LEFT JOIN pg_type element ON element.oid = first.typelem
LEFT JOIN pg_depend d ON d.classid = 'pg_proc'::regclass AND d.objid = p.oid AND d.deptype = 'e'
LEFT JOIN pg_extension e ON e.oid = d.refobjid
WHERE p.oid >= 16384
ORDER BY p.oid
