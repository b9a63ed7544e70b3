package postgres

// FirstUserOID is the lowest OID of an object that was not made by initdb.
const FirstUserOID = 16384

// Catalog is a copy of what one database defines beyond the built-ins. Nobody changes one after New
// has got it.
type Catalog struct {
	// Version is server_version_num.
	Version   int
	Functions []Function
	Operators []Operator
	Relations []Relation
	Types     []Type
	Casts     []Cast
	Passwords Passwords
}

// Passwords says where the upstream account can see a stored password.
type Passwords struct {
	Settings, Subscriptions, UserMappings bool
	// Statistics says that ANALYZE has kept samples of a column that holds passwords.
	Statistics bool
}

// Function is a function, an aggregate or a procedure.
type Function struct {
	OID          uint32
	Schema, Name string
	Language     string
	// Extension is the extension that it belongs to, if any.
	Extension                            string
	Volatile, SecurityDefiner, Procedure bool
	// Trigger says that only a trigger can call it. Hidden says that the account cannot use its schema,
	// so no search path of the account's leads to it.
	Trigger, Hidden bool
	// ArgTypes are the input types. The last Optional have Defaults, a list of expressions.
	ArgTypes []uint32
	ArgNames []string
	Optional int
	Defaults string
	Variadic bool
	// TakesAnyRow says that the first argument is a system table's row, an array of those, or of a
	// pseudo-type such as record or anyelement.
	TakesAnyRow bool
	// ResultTypes are the types of the result and of the output arguments.
	ResultTypes []uint32
	// Body is the source of a function in SQL or PL/pgSQL. Standard says that
	// it is a BEGIN ATOMIC or RETURN body; such a body is empty if it could not be read.
	Body     string
	Standard bool
	// Settings are the SET clauses, each as name=value.
	Settings []string
	// Support is set for an aggregate: the functions that it runs.
	Support []FunctionRef
	// AliasOf is set for LANGUAGE internal: the built-ins that run the same code.
	AliasOf []FunctionRef
}

// FunctionRef points to a function: a built-in one by its name, any other by its OID.
type FunctionRef struct {
	OID  uint32
	Name string
}

// Operator is an operator. Its Functions include those of its commutator and negator, which the
// planner may use instead. Left is 0 for a prefix operator.
type Operator struct {
	Schema, Name string
	Left, Right  uint32
	Functions    []FunctionRef
	// Hidden says that the account cannot use its schema.
	Hidden bool
}

// RelationKind is what reading a relation involves.
type RelationKind string

// The kinds of relation.
const (
	Table            RelationKind = "table"
	View             RelationKind = "view"
	MaterializedView RelationKind = "materialized view"
	// ForeignTable is one, or a table that has one as a partition or a child.
	ForeignTable RelationKind = "foreign table"
	// FileTable is a foreign table over one of the server's files or programs.
	FileTable RelationKind = "file table"
)

// Relation is anything that FROM can name.
type Relation struct {
	OID          uint32
	Schema, Name string
	Kind         RelationKind
	RowType      uint32
	// Definition is a view's query, or empty if it could not be read.
	Definition string
	// Handlers are the functions of a foreign table's wrappers.
	Handlers []FunctionRef
}

// Type is a type. Parts are the other types that it is built from, or inherits from.
type Type struct {
	OID          uint32
	Schema, Name string
	Parts        []uint32
	// Row says that it is a composite type.
	Row, Domain bool
	// OverSystemRow says that it is a domain over a system table's row.
	OverSystemRow bool
	// Checks are a domain's constraints, as expressions.
	Checks []string
}

// Cast is a cast. Its Function is zero if it runs none.
type Cast struct {
	Source, Target       uint32
	TargetName           string
	Implicit, Assignment bool
	Function             FunctionRef
	// FromSystemRow says that the source is a system table's row.
	FromSystemRow bool
}
