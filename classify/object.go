package classify

// Object is a table or a function as a text names it. Schema is a PostgreSQL schema, which is empty if the
// search path decides, or a MySQL database.
type Object struct {
	Schema, Name string
	Function     bool
}
