package postgres

import (
	"slices"
	"strings"
	"sync"

	"writegate/classify"
)

// classifier is a catalog, indexed by name.
type classifier struct {
	catalog          *Catalog
	vouchedFunctions map[qualified]bool
	vouchedSettings  []string

	functions    map[string][]*function
	functionByID map[uint32]*function
	operators    map[string][]*operator
	relations    map[string][]*relation
	types        map[string][]*dataType
	typeByID     map[uint32]*dataType
	// anyDomain stands for the checks of every domain.
	anyDomain object
	// rowsConvert says that some row is cast implicitly, so a row may be any function's argument.
	rowsConvert  bool
	riskyCasts   func() []*cast
	riskyDomains func() []*dataType
}

// An object is something in the catalog that runs code when it is used. Its definition is judged
// once, on first use.
type object struct {
	// use completes "The statement ...".
	use    string
	judge  func(*walker)
	once   sync.Once
	judged *findings
}

type (
	function struct {
		*Function
		object
	}
	operator struct {
		*Operator
		object
	}
	relation struct {
		*Relation
		object
	}
	dataType struct {
		*Type
		object
	}
	cast struct {
		*Cast
		object
	}
)

// New makes a classifier for the database that catalog describes. With nil it knows the built-ins
// alone.
func New(catalog *Catalog, vouched classify.Vouched) classify.Classifier {
	return newClassifier(catalog, vouched)
}

func newClassifier(catalog *Catalog, vouched classify.Vouched) *classifier {
	if catalog == nil {
		catalog = &Catalog{Passwords: Passwords{Subscriptions: true, UserMappings: true}}
	}
	c := &classifier{
		catalog:          catalog,
		vouchedFunctions: vouchedNames(vouched.Functions),
		vouchedSettings:  vouched.Settings,
		functions:        map[string][]*function{},
		functionByID:     map[uint32]*function{},
		operators:        map[string][]*operator{},
		relations:        map[string][]*relation{},
		types:            map[string][]*dataType{},
		typeByID:         map[uint32]*dataType{},
	}
	for i := range catalog.Functions {
		f := &function{Function: &catalog.Functions[i]}
		f.use, f.judge = "calls "+spell(f.Schema, f.Name)+"()", func(w *walker) { w.defineFunction(f.Function) }
		c.functionByID[f.OID] = f
		file(c.functions, f.Name, f)
	}
	for i := range catalog.Operators {
		o := &operator{Operator: &catalog.Operators[i]}
		o.use, o.judge = "may use the operator "+o.Name+" of schema "+quoteName(o.Schema), func(w *walker) { w.callAll(o.Functions...) }
		file(c.operators, o.Name, o)
	}
	for i := range catalog.Relations {
		r := &relation{Relation: &catalog.Relations[i]}
		if r.Kind != Table {
			r.use, r.judge = "uses the "+string(r.Kind)+" "+spell(r.Schema, r.Name), func(w *walker) { w.defineRelation(r.Relation) }
		}
		file(c.relations, r.Name, r)
	}
	c.indexTypes()
	return c
}

// major is the server's major version, or 0 if it is not known.
func (c *classifier) major() int { return c.catalog.Version / 10000 }

func file[T any](index map[string][]T, name string, entry T) {
	key := nameKey(name)
	index[key] = append(index[key], entry)
}

// spell names an object for a reader, who takes the public schema for granted.
func spell(schema, name string) string {
	if schema == "public" {
		schema = ""
	}
	return qualified{schema, name}.String()
}

func (c *classifier) indexTypes() {
	for i := range c.catalog.Types {
		t := &dataType{Type: &c.catalog.Types[i]}
		t.use, t.judge = "makes a value of the type "+spell(t.Schema, t.Name), func(w *walker) { w.defineType(t.Type) }
		c.typeByID[t.OID] = t
		file(c.types, t.Name, t)
	}
	c.anyDomain.use, c.anyDomain.judge = "may make a value of any type", func(w *walker) {
		for _, t := range c.catalog.Types {
			if len(t.Checks) > 0 {
				w.useTypes(t.OID)
			}
		}
	}
	c.rowsConvert = slices.ContainsFunc(c.catalog.Casts, func(k Cast) bool { return k.Implicit && (k.FromSystemRow || c.isRow(k.Source)) })
	c.riskyDomains = sync.OnceValue(c.findRiskyDomains)
	c.riskyCasts = sync.OnceValue(func() (risky []*cast) {
		for i := range c.catalog.Casts {
			k := &cast{Cast: &c.catalog.Casts[i]}
			k.use, k.judge = "may cast a value to "+quoteName(k.TargetName), func(w *walker) { w.callAll(k.Function) }
			if k.Function.OID != 0 && c.isRisky(&k.object) {
				risky = append(risky, k)
			}
		}
		return risky
	})
}

// isRow reports whether the type is a composite one, or a domain or array over one.
func (c *classifier) isRow(oid uint32) bool {
	t := c.typeByID[oid]
	return t != nil && (t.Row || t.OverSystemRow || slices.ContainsFunc(t.Parts, c.isRow))
}

// builtFrom gives the types with all their parts, at any depth.
func (c *classifier) builtFrom(oids ...uint32) map[uint32]bool {
	all := map[uint32]bool{}
	for queue := slices.Clone(oids); len(queue) > 0; queue = queue[1:] {
		if t := c.typeByID[queue[0]]; t != nil && !all[t.OID] {
			all[t.OID] = true
			queue = append(queue, t.Parts...)
		}
	}
	return all
}

// vouches reports whether read_functions names the function. Anyone may create a temporary one, so
// none of those is vouched for.
func (c *classifier) vouches(schema, name string) bool {
	return !isTemporary(schema) && (c.vouchedFunctions[qualified{"", name}] || c.vouchedFunctions[qualified{schema, name}])
}

func (w *walker) findFunctions(q qualified, count arity) (found []*function) {
	for _, f := range w.functions[nameKey(q.name)] {
		// The search path never leads to a temporary function, and no query calls a procedure.
		if !q.mayBeIn(f.Schema) || q.schema == "" && isTemporary(f.Schema) || f.Procedure && !w.inCommand {
			continue
		}
		switch {
		case !f.Procedure && !count.fits(f.Function):
		case f.Hidden && q.schema == "":
			w.hiddenUses = append(w.hiddenUses, &f.object)
		default:
			found = append(found, f)
		}
	}
	return found
}

func (c *classifier) findRelations(q qualified) (found []*relation) {
	for _, r := range c.relations[nameKey(q.name)] {
		if q.mayBeIn(r.Schema) {
			found = append(found, r)
		}
	}
	return found
}

// systemRelation rates a relation of the server's own, if the name can lead to one.
func systemRelation(q qualified) (rating, bool) {
	if q.schema == "pg_toast" || q.schema == "" && strings.HasPrefix(q.name, "pg_toast_") {
		return rating{classify.Admin, "holds the raw values of another table"}, true
	}
	r, known := builtinRelations[q.name]
	return r, q.mayBeBuiltin() && (known || q.schema != "")
}
