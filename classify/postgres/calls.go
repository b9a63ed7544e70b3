package postgres

import (
	"cmp"
	"slices"
	"strings"

	"writegate/classify"
)

// maxNesting bounds SQL within strings within SQL.
const maxNesting = 4

// listedVersion is the newest major version whose built-ins are all in data/functions.txt.
const listedVersion = 18

// typedByValue are the built-ins that make a value whose type an argument decides.
var typedByValue = set(`json_populate_record json_populate_recordset jsonb_populate_record jsonb_populate_recordset
	jsonb_populate_record_valid pg_input_is_valid pg_input_error_info domain_in record_in array_in range_in multirange_in`)

// systemDomains are the domains of information_schema.
var systemDomains = set("cardinal_number character_data sql_identifier time_stamp yes_or_no")

func (w *walker) funcCall(n *node) {
	q := n.dotted("funcname")
	if w.printed && q.schema == "" {
		q.schema = "pg_catalog"
	}
	w.call(q, w.arityOf(n), n)
}

// call judges every function that the name may lead to. site is nil if the arguments are not known.
func (w *walker) call(q qualified, count arity, site *node) {
	_, found := builtinFunctions[q.name]
	if found = found && q.mayBeBuiltin(); found {
		w.builtin(q.name, count, site)
	}
	hidden := len(w.hiddenUses)
	for _, f := range w.findFunctions(q, count) {
		found = true
		if f.Extension == "hypopg" && f.Name == "hypopg_create_index" && w.isIndex(site.list("args")) {
			continue
		}
		if f.Extension == "tablefunc" && strings.HasPrefix(f.Name, "crosstab") && w.areQueries(site.list("args")...) {
			continue
		}
		w.use(&f.object)
	}
	// A call with a type's name is a cast.
	if count.allows(1) && w.userType(q) {
		found = true
	}
	// A definition may run with the rights of an owner who can use the hidden schema.
	found = found || w.stored && len(w.hiddenUses) > hidden
	if !found && !w.vouches(q.schema, q.name) {
		if w.kind < classify.Unknown && w.major() > 0 && w.major() <= listedVersion {
			w.undefined = q.String()
		}
		w.raise(classify.Unknown, "calls "+q.String()+"(), which is not a known function")
		w.lacks(q, true)
	}
}

// isIndex judges the CREATE INDEX that HypoPG pretends to run, and reports whether it is a literal.
// The server builds nothing, but may evaluate the index's expressions.
func (w *walker) isIndex(args []node) bool {
	if len(args) != 1 || w.nested >= maxNesting {
		return false
	}
	sql, literal := w.constant(&args[0])
	if literal {
		w.runs(func(inner *walker) {
			inner.eachTree(sql, func(tree *node) {
				if !tree.is("IndexStmt") {
					inner.raise(classify.Unknown, "is not CREATE INDEX")
				}
				for _, field := range []string{"indexParams", "indexIncludingParams", "whereClause", "relation"} {
					inner.walk(tree.get(field))
				}
				inner.resolveAttributes()
			})
		})
	}
	return literal
}

// runs takes in SQL that a function gets as a string, and that judge walks.
func (w *walker) runs(judge func(inner *walker)) {
	inner := walker{classifier: w.classifier, nested: w.nested, stored: w.stored}
	judge(&inner)
	w.raise(inner.kind, "runs a query that "+inner.reason)
	w.refuse(inner.fault)
	w.absorb(&inner.findings)
	w.uses = append(w.uses, inner.uses...)
	w.hiddenUses = append(w.hiddenUses, inner.hiddenUses...)
}

func (w *walker) use(o *object) {
	if last := len(w.uses) - 1; last < 0 || w.uses[last] != o {
		w.uses = append(w.uses, o)
	}
}

func (w *walker) callAll(refs ...FunctionRef) {
	for _, ref := range refs {
		if f := w.functionByID[ref.OID]; f != nil {
			w.use(&f.object)
		} else {
			w.call(qualified{"pg_catalog", ref.Name}, anyArity, nil)
		}
	}
}

// areQueries judges arguments that are queries, and reports whether all are literals.
func (w *walker) areQueries(args ...node) bool {
	if len(args) == 0 || w.nested >= maxNesting {
		return false
	}
	for i := range args {
		sql, ok := w.constant(&args[i])
		if !ok {
			return false
		}
		if args[i].has("ival") {
			continue
		}
		w.runs(func(inner *walker) { inner.definition(sql) })
	}
	return true
}

// builtin judges a call of a built-in. A rule that trusts an argument by its position must hold
// whichever arguments the server drops: a literal is never dropped, so one that is first stays first.
func (w *walker) builtin(name string, count arity, site *node) {
	args := site.list("args")
	arg := func(i int) *node {
		if i < len(args) {
			return &args[i]
		}
		return nil
	}
	r := builtinFunctions[name]
	switch name {
	case "set_config":
		if !w.deferSetting(args) {
			w.setConfig(arg(0), arg(1))
		}
		return
	case "current_setting":
		w.showSetting(w.constant(cmp.Or(w.pinned[arg(0)], arg(0))))
	case "pg_show_all_settings":
		w.showSetting("", false)
	case "lo_open":
		if count.allows(2) {
			w.openLargeObject(args)
		}
	case "ts_rewrite": // only the form with two arguments runs a query
		if count.fewest >= 3 || len(args) == 2 && w.areQueries(args[1]) {
			return
		}
	case "ts_stat", "query_to_xml", "query_to_xmlschema", "query_to_xml_and_xmlschema":
		if len(args) > 0 && w.areQueries(args[0]) {
			return
		}
	case "nextval", "setval":
		if w.planOnly {
			return
		}
	}
	w.containers = w.containers || unifying[name] && count.most > 1 && !w.printed
	if typedByValue[name] && (!strings.HasPrefix(name, "json") || !namesItsType(arg(0))) {
		w.use(&w.anyDomain)
	}
	if r.kind > max(w.kind, classify.Read) && (r.kind == classify.Admin || !w.vouches("pg_catalog", name)) {
		w.raise(r.kind, "calls "+name+"(), which "+r.reason)
	}
}

func (w *walker) operator(q qualified, prefix bool) {
	for _, o := range w.operators[q.name] {
		// A stored definition may be bound to an operator that it does not name, as with IN.
		if o.Hidden && q.schema == "" && !w.stored {
			continue
		}
		if q.mayBeIn(o.Schema) && (o.Left == 0) == prefix && !w.scope.operators[o] {
			w.scope.noteOperator(o)
			w.use(&o.object)
		}
	}
	// Every built-in operator is harmless, but one of another name may be new.
	if q.name != "" && len(w.operators[q.name]) == 0 && (!builtinOperators[q.name] || !q.mayBeBuiltin()) {
		w.raise(classify.Unknown, "uses "+q.name+", which is not a known operator")
		w.missing = true
	}
}

var builtinOperators = set(`!! !~ !~* !~~ !~~* # ## #- #> #>> % & && &< &<| &> * *< *<= *<> *= *> *>= + - -> ->> -|- / < <->
	<< <<= <<| <= <> <@ <^ = > >= >> >>= >^ ? ?# ?& ?- ?-| ?| ?|| @ @-@ @> @? @@ @@@ ^ ^@ | |&> |/ |>> || ||/ ~ ~* ~<=~
	~<~ ~= ~>=~ ~>~ ~~ ~~*`)

func (w *walker) impliedOperators(names ...string) {
	for _, name := range names {
		w.operator(qualified{name: name}, false)
	}
}

func (w *walker) typeName(q qualified) {
	w.evaluates = true
	if len(w.catalog.Casts) > 0 && !slices.Contains(w.targets[max(0, len(w.targets)-16):], q.name) {
		w.targets = append(w.targets, q.name)
	}
	if w.userType(q) || w.inCommand {
		return
	}
	// Every built-in type can be called by name, as a cast.
	_, builtin := builtinFunctions[strings.TrimPrefix(q.name, "_")]
	_, system := systemRelation(qualified{q.schema, strings.TrimPrefix(q.name, "_")})
	w.castsParts = w.castsParts || system && !builtin || systemDomains[strings.TrimPrefix(q.name, "_")]
	if !builtin && !system && !w.stored {
		w.missing = true
	}
}

// userType uses every type of the catalog that the name may lead to, and reports whether any does.
func (w *walker) userType(q qualified) (found bool) {
	for _, t := range w.types[nameKey(q.name)] {
		if q.mayBeIn(t.Schema) {
			found = true
			w.use(&t.object)
			// A table or a type that is made of it brings its checks to a new name.
			if w.inCommand && !w.stored && w.isRisky(&t.object) {
				w.traits |= classify.DefinesUncommittedCode
			}
		}
	}
	return found
}

func (w *walker) useTypes(oids ...uint32) {
	for _, oid := range oids {
		if t := w.typeByID[oid]; t != nil {
			w.use(&t.object)
		}
	}
}
