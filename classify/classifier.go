package classify

import "iter"

// Classifier reads SQL as one server would, against one copy of its catalog. It never changes and
// is safe for concurrent use; a refreshed catalog makes a new one.
type Classifier interface {
	// Classify never returns nil and never panics on any input.
	Classify(sql string, env Env) *Verdict
	// Shape appends a key for sql to dst without allocating. Two texts with the same key, Database,
	// Charset, Mode and ParamTypes have the same verdict, if that verdict is Cacheable. It reports false for
	// anything unusual.
	Shape(dst, sql []byte, env Env) ([]byte, bool)
	// Pattern spells one statement without its values, comments and spacing, as always-allow rules
	// keep it. A literal and a placeholder are spelled alike, and a pattern is its own pattern.
	Pattern(sql string, env Env) string
	// Tokens cuts any text where the server would, in time that is linear in the text. Each token is
	// read when it is asked for, so a caller bounds the work by leaving its loop.
	Tokens(sql string, env Env) iter.Seq[Token]
}

// Env is the part of a session's state that a verdict depends on.
type Env struct {
	// Database is MySQL's current database.
	Database string
	// Charset is MySQL's character_set_client. PostgreSQL text is classified in UTF-8.
	Charset string
	// Mode holds the sql_mode flags that change how MySQL reads text.
	Mode Mode
	// ParamTypes are the types that a PostgreSQL client declared for its placeholders, apart from
	// built-in ones.
	ParamTypes []uint32
	// Prepared gives the text of a prepared statement, for EXECUTE. It may be nil.
	Prepared func(name string) (sql string, ok bool)
	// Cleared is asked about a name in the text that the catalog copy lacks. If it reports true, the verdict is
	// not Missing for that name, and a table is taken for one that rolls back and runs no code. It may be nil.
	Cleared func(Object) bool
}

// Mode is a set of sql_mode flags; package classify/mysql names them.
type Mode uint32

// Vouched lists what a connection's config declares harmless.
type Vouched struct {
	Functions []string
	Settings  []string
}
