-- postgres.Function
WITH builtins AS (
  SELECT prosrc, prolang, json_agg(json_build_object('oid', oid::int8, 'name', proname) ORDER BY oid) AS functions
  FROM pg_proc WHERE oid < 16384 AND prokind <> 'a' GROUP BY prosrc, prolang
)
SELECT p.oid::int8, n.nspname AS schema, p.proname AS name, l.lanname AS language, e.extname AS extension,
  p.provolatile = 'v' AS volatile, p.prosecdef AS securityDefiner, p.prokind = 'p' AS procedure,
  p.proargtypes::oid[]::int8[] AS argTypes, p.proargnames AS argNames,
  p.pronargdefaults AS optional, pg_get_expr(p.proargdefaults, 0) AS defaults, p.provariadic <> 0 AS variadic,
  first.oid < 16384 AND (first.typtype IN ('p', 'c') OR element.typtype = 'c') AS takesAnyRow,
  (p.prorettype || p.proallargtypes)::int8[] AS resultTypes,
  called.trigger, builtins.functions AS aliasOf, p.prosqlbody IS NOT NULL AS standard,
  CASE WHEN l.lanname = 'sql' OR l.lanname = 'plpgsql' AND p.prokind = 'f' AND NOT called.trigger THEN p.prosrc END AS body,
  p.proconfig AS settings,
  (SELECT json_agg(json_build_object('oid', s.oid::int8, 'name', s.proname) ORDER BY s.oid)
   FROM pg_aggregate a JOIN pg_proc s ON s.oid = ANY (ARRAY[a.aggtransfn, a.aggfinalfn, a.aggcombinefn, a.aggserialfn,
     a.aggdeserialfn, a.aggmtransfn, a.aggminvtransfn, a.aggmfinalfn, (SELECT oprcode FROM pg_operator WHERE oid = a.aggsortop)]::oid[])
   WHERE a.aggfnoid = p.oid AND p.prokind = 'a') AS support
FROM pg_proc p
JOIN pg_namespace n ON n.oid = p.pronamespace
JOIN pg_language l ON l.oid = p.prolang
CROSS JOIN LATERAL (SELECT p.prorettype IN ('trigger'::regtype, 'event_trigger'::regtype) AS trigger) called
LEFT JOIN builtins ON l.lanname = 'internal' AND builtins.prolang = p.prolang AND builtins.prosrc = p.prosrc
LEFT JOIN pg_type first ON first.oid = p.proargtypes[0]
LEFT JOIN pg_type element ON element.oid = first.typelem
LEFT JOIN pg_depend d ON d.classid = 'pg_proc'::regclass AND d.objid = p.oid AND d.deptype = 'e'
LEFT JOIN pg_extension e ON e.oid = d.refobjid
WHERE p.oid >= 16384
ORDER BY p.oid
