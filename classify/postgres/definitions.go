package postgres

import (
	"slices"
	"strings"

	"writegate/classify"
)

const (
	vouchAdvice = "; if it is harmless, an operator can list it in read_functions"
	unreadable  = "is locked by another session, so its definition cannot be read; try again"
)

func (w *walker) defineFunction(f *Function) {
	w.holds = append(append(w.holds, f.ArgTypes...), f.ResultTypes...)
	if f.Defaults != "" {
		w.definition("SELECT " + f.Defaults)
	}
	if w.vouches(f.Schema, f.Name) {
		return
	}
	w.useTypes(f.ArgTypes...)
	listed, isListed := extensionFunctions[f.Extension+"."+f.Name]
	if !isListed {
		listed, isListed = extensionFunctions[f.Extension+".*"]
	}
	switch {
	case isListed:
		w.raise(listed.kind, listed.reason)
	case f.Extension != "" && !f.Volatile:
		// This takes in its aggregates, whose steps PostGIS, for one, leaves unlabelled.
		if f.Extension == "hstore" && f.Name == "populate_record" {
			w.use(&w.anyDomain)
		}
	case len(f.Support) > 0:
		w.callAll(f.Support...)
	case f.Language == "sql":
		w.sqlFunction(f)
	default:
		w.allOrNothing = true
		w.otherFunction(f)
	}
}

// otherFunction judges a function that is not written in SQL.
func (w *walker) otherFunction(f *Function) {
	switch {
	case f.Procedure || f.Trigger:
		w.raise(classify.Unknown, "is a procedure or a trigger's function")
	case f.Language == "plpgsql":
		w.plpgsqlFunction(f)
	case len(f.AliasOf) > 0:
		w.enterFunction(f)
		w.callAll(f.AliasOf...)
	default:
		w.raise(classify.Unknown, "is written in the language "+quoteName(f.Language))
	}
}

// enterFunction judges what a call does apart from running the body.
func (w *walker) enterFunction(f *Function) {
	w.parameters, w.assigns = f.ArgNames, true
	w.typedParameters = !slices.ContainsFunc(f.ArgTypes, takesVoid)
	w.useTypes(f.ResultTypes...)
	for _, clause := range f.Settings {
		name, value, _ := strings.Cut(clause, "=")
		w.setting(name, func() (string, bool) { return value, true })
	}
	// A SET clause ends with the call.
	w.traits = 0
	w.asOwner = f.SecurityDefiner
}

func (w *walker) sqlFunction(f *Function) {
	w.enterFunction(f)
	switch {
	case !f.Standard:
		w.definition(f.Body)
	case f.Body == "":
		w.raise(classify.Unknown, unreadable)
		w.missing = true
	default:
		w.eachTree("CREATE FUNCTION f() "+f.Body, func(tree *node) { w.query(tree.get("sql_body")) })
	}
}

func (w *walker) defineRelation(r *Relation) {
	switch {
	case r.Kind == FileTable:
		w.raise(classify.Admin, "reads one of the server's files or runs a program")
	case r.Kind == ForeignTable:
		// Neither guard reaches the other server, where the table may be a view that writes.
		w.callAll(r.Handlers...)
	case r.Definition == "":
		w.raise(classify.Unknown, unreadable)
		w.missing = true
	default:
		w.printed = true
		w.definition(r.Definition)
	}
}

func (w *walker) defineType(t *Type) {
	w.holds = append(w.holds, t.OID)
	w.targets = append(w.targets, t.Name)
	w.castsParts = w.castsParts || t.Row || t.Domain
	w.useTypes(t.Parts...)
	for _, check := range t.Checks {
		w.definition("SELECT " + check)
	}
}

// definition judges the statements of a view, a function or a constraint.
func (w *walker) definition(sql string) { w.eachTree(sql, w.query) }

func (w *walker) eachTree(sql string, judge func(*node)) {
	w.nested++
	defer func() { w.nested-- }()
	s := w.split(sql, 0, true)
	for {
		p, fault := s.nextPiece()
		if p == nil && fault == nil {
			return
		}
		var tree *node
		if fault == nil {
			tree, fault = p.parse()
		}
		if fault != nil {
			w.raise(classify.Unknown, "holds SQL that cannot be parsed")
			return
		}
		w.containers = w.containers || p.containers && !w.printed
		judge(tree)
	}
}
