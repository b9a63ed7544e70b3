package mysql

import (
	"strings"

	"writegate/classify"
)

// Catalog is what the proxy's account can see of a server. Its text is UTF-8.
type Catalog struct {
	Server Server
	// Database is where the names in read_functions lead if they have no qualifier. If it is empty
	// they hold in every database.
	Database  string
	Tables    []Table
	Views     []View
	Functions []Function
	// NonTransactional are the tables that cannot roll back. Triggers may be left out if no user has one.
	NonTransactional []Table
	Triggers         []Trigger
	// Loadable names the functions that are loaded from libraries.
	Loadable []string
	// Variables names the server's system variables.
	Variables []string
	// SequenceDefaults says that some column takes its default from a sequence.
	SequenceDefaults bool
}

// Table is a base table or a sequence.
type Table struct{ Database, Name string }

// View is a view.
type View struct {
	Database, Name string
	// Definition is the query as the server prints it, or empty if it could not be read.
	Definition string
	// Busy says that a lock was in the way, so a later copy may have the definition.
	Busy bool
}

// Function is a stored function.
type Function struct {
	Database, Name string
	// Definition is what SHOW CREATE FUNCTION gives, or empty if it could not be read.
	Definition string
	// Mode and Charset are the sql_mode and character_set_client in which it was created.
	Mode, Charset string
	// Busy is as in View.
	Busy bool
}

// key is a folded name. Objects that share one are all candidates, whatever lower_case_table_names is.
type key struct{ database, name string }

func keyOf(database, name string) key { return key{fold(database), fold(name)} }

// objects is a catalog indexed by name. New judges every definition, so nothing changes afterwards.
type objects struct {
	tables           map[key]bool
	views            map[key][]*view
	functions        map[key][]*function
	loadable         map[string]bool
	variables        map[string]bool
	vouched          map[key]bool
	sequenceDefaults bool
	// eagerNames are the folded names of the eager views.
	eagerNames map[string]bool
	storage    *storage
}

type view struct {
	View
	found *finding
}

type function struct {
	Function
	found *finding
}

func (c *Classifier) index(catalog *Catalog, vouched []string) {
	o := &objects{
		tables: map[key]bool{}, views: map[key][]*view{}, functions: map[key][]*function{}, vouched: map[key]bool{},
		loadable: foldedSet(catalog.Loadable), variables: foldedSet(catalog.Variables), sequenceDefaults: catalog.SequenceDefaults,
	}
	o.storage = newStorage(catalog)
	c.objects = o
	for _, name := range vouched {
		database, function, qualified := strings.Cut(name, ".")
		if !qualified {
			database, function = catalog.Database, name
		}
		o.vouched[keyOf(database, function)] = true
	}
	for _, t := range catalog.Tables {
		o.tables[keyOf(t.Database, t.Name)] = true
	}
	views := make([]view, len(catalog.Views))
	for i, v := range catalog.Views {
		k := keyOf(v.Database, v.Name)
		views[i].View, o.views[k] = v, append(o.views[k], &views[i])
	}
	functions := make([]function, len(catalog.Functions))
	for i, f := range catalog.Functions {
		k := keyOf(f.Database, f.Name)
		functions[i].Function, o.functions[k] = f, append(o.functions[k], &functions[i])
	}
	for i := range functions {
		c.judgeFunction(&functions[i])
	}
	eagerNames := map[string]bool{}
	for i := range views {
		if c.judgeView(&views[i]).eager {
			eagerNames[fold(views[i].Name)] = true
		}
	}
	o.eagerNames = eagerNames
}

func foldedSet(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[fold(name)] = true
	}
	return set
}

func (o *objects) vouches(k key) bool { return o.vouched[k] || o.vouched[key{name: k.name}] }

// isSystem reports whether writing to a table or view may change one of the server's own.
func (c *Classifier) isSystem(k key) bool {
	for _, v := range c.objects.views[k] {
		if c.judgeView(v).system {
			return true
		}
	}
	return systemDatabases[k.database]
}

func unproven(reason string, missing bool) *finding {
	return &finding{kind: classify.Unknown, reason: reason, cause: reason, missing: missing}
}

// hidden is the finding for a definition that the catalog copy lacks.
func hidden(busy bool, privilege string) *finding {
	if busy {
		return unproven("is locked by another session, so that its definition cannot be read", true)
	}
	return unproven("has a definition that the proxy's account cannot read without "+privilege, false)
}

func (c *Classifier) judgeView(v *view) *finding {
	switch {
	case v.found != nil:
	case v.Definition == "" && v.Database == "sys" && sysViews[strings.TrimPrefix(v.Name, "x$")]:
		v.found = &finding{}
	case v.Definition == "":
		v.found = hidden(v.Busy, "SHOW VIEW")
	default:
		v.found = unproven("is defined in terms of itself", false)
		// The server reads a view's text with no flag of sql_mode that changes lexing.
		p := c.definition(v.Definition, classify.Env{Database: v.Database})
		p.scan(frame{}, nil)
		p.eager = p.eager || c.server.MariaDB && p.callsBuiltin && (p.opaque || p.traits&classify.Unfenced != 0)
		v.found = p.conclude("has a definition that the proxy cannot follow")
	}
	return v.found
}

func (c *Classifier) judgeFunction(f *function) *finding {
	if f.found != nil {
		return f.found
	}
	mode, err := ParseMode(f.Mode)
	set := charsets[f.Charset]
	switch {
	case f.Definition == "":
		f.found = hidden(f.Busy, "a privilege to show routines")
	case err != nil || set == nil:
		f.found = unproven("was created in an sql_mode or character set that the proxy does not follow", false)
	default:
		f.found = unproven("calls itself", false)
		p := c.definition(f.Definition, classify.Env{Database: f.Database, Mode: mode})
		if set != utf8Charset {
			p.charset = portable
		}
		p.within = f
		p.functionDefinition()
		f.found = p.conclude("may write")
	}
	return f.found
}

func (c *Classifier) definition(sql string, env classify.Env) *parser {
	p := c.parser(sql, env)
	p.stored = true
	p.advance()
	return p
}

// conclude gives the finding of a definition. One that was not followed to its end is unknown.
func (p *parser) conclude(otherwise string) *finding {
	found := p.finding
	if p.fault != nil || p.tok.Kind != end {
		found.raise(classify.Unknown, otherwise)
	}
	return &found
}
