package classify

import (
	"slices"
	"strings"
)

// Verdict is the judgement of one text, which may hold any number of statements. Verdicts are shared
// between sessions, so nobody changes one.
type Verdict struct {
	// Kind and Reason are those of the strictest statement. A verdict with a Fault is never Read.
	Kind   Kind
	Reason string
	// Statements is empty for a text with nothing to run, and may be for one with a Fault.
	Statements []Statement
	// Fault, if set, refuses the text in every mode.
	Fault *Fault
	// Unparsed marks a Syntax fault on a server newer than the grammar. With the lock lifted such a
	// text is not refused: it is one Unknown statement, which Statements holds.
	Unparsed bool
	// Params is the number of placeholders.
	Params int
	// Masked is the text with its passwords hidden, or empty if it has none. Bound values of such a
	// text are hidden as well.
	Masked string
	// Secrets is set if the text may hold other secrets, such as a value for a password column.
	Secrets *Secrets
	// Missing says that the catalog copy lacked a name, so a fresher copy may judge otherwise.
	Missing bool
	// Cacheable says that the verdict holds for every text of the same Shape: it has one statement,
	// and nothing in it comes from a literal, a comment or Env.Prepared. Start and End are exempt, and
	// so is Secrets for a text of which MayNameSecretKey holds.
	Cacheable bool
}

// Text returns statement i of the text that was classified. A lone statement is the whole text.
func (v *Verdict) Text(sql string, i int) string {
	if len(v.Statements) == 1 {
		return sql
	}
	return sql[v.Statements[i].Start:v.Statements[i].End]
}

// Verb is the verb of the first of the strictest statements.
func (v *Verdict) Verb() string {
	for i := range v.Statements {
		if v.Statements[i].Kind == v.Kind {
			return v.Statements[i].Verb
		}
	}
	return ""
}

// Fault is why a text cannot run in any mode.
type Fault struct {
	Cause   Cause
	Message string
	// Position counts characters from 1, and is 0 when unknown.
	Position int
}

// Cause sorts faults by the error that a client gets.
type Cause uint8

// The causes.
const (
	// Syntax is text that does not parse.
	Syntax Cause = iota
	// Forbidden is text that would switch the second guard off or change how text is read.
	Forbidden
	// TooComplex is text past the depth limit.
	TooComplex
	// NoSuchStatement is EXECUTE of a name that the session has not prepared.
	NoSuchStatement
	// Unchecked is text that needs the catalog while it cannot be read.
	Unchecked
)

// Statement is the judgement of one statement.
type Statement struct {
	// Start and End are byte offsets. The span runs alone as it does in the text; it includes
	// leading comments and leaves out the semicolon.
	Start, End int
	Kind       Kind
	// Reason completes "The statement ...", as in "calls add_note(), which may write".
	Reason string
	// Verb is the command in capitals, such as SELECT or CREATE TABLE, from a fixed vocabulary.
	Verb string
	// Tables are the tables that a write names, as it spells them, targets first.
	Tables []string
	// Reached are up to MaxReached more tables: those that a read names, or those under a view that a write goes to.
	Reached []string
	// Reshaped are the tables that a statement with OnlyReshapes makes, alters or drops.
	Reshaped []Object
	Control  Control
	Traits   Traits
	Phrases  Phrases
	// Storage and StoredCode are set in MySQL. StoredCode says that it reaches a view or a stored function.
	Storage    Storage
	StoredCode bool
	// Access is what Begin, SetTransaction or SetSession asks for.
	Access Access
	// Guarded is set when Access is ReadWrite: the same statement, asking for READ ONLY.
	Guarded string
	// Name is the savepoint or prepared statement that Control concerns, folded as the server folds
	// it. It is empty for DEALLOCATE ALL.
	Name string
	// Body is the text that Prepare stores or Execute runs. An Execute has the kind, tables and
	// traits of its body.
	Body string
	// Shows has, for each column that is the value of one of PostgreSQL's two read-only settings, the
	// setting's name. It is nil if no column is.
	Shows []string
	// Target is the session that Cancel or Kill aims at. If TargetParam is not 0, the id is that
	// bound value instead, counted from 1.
	Target      uint64
	TargetParam int
	// ModeParam, if not 0, is the bound value that decides whether PostgreSQL's lo_open writes,
	// counted from 1. Kind leaves that call out until postgres.WithMode has seen the value.
	ModeParam int
	// BoundSettings are PostgreSQL's calls of set_config whose name is a bound value. Kind leaves them
	// out until postgres.WithSettings has seen the values.
	BoundSettings []BoundSetting
	// Call is set if the statement calls one of the proxy's own functions. Its Control is then Status.
	Call *Call
	// Undefined names a function that the statement calls and the database lacks, if that is its Reason.
	Undefined string
}

// MaxReached bounds Statement.Reached.
const MaxReached = 64

// Reach adds to a list for Statement.Reached the tables that it lacks and has room for.
func Reach(reached []string, tables ...string) []string {
	for _, table := range tables {
		if len(reached) < MaxReached && !slices.Contains(reached, table) {
			reached = append(reached, table)
		}
	}
	return reached
}

// BoundSetting is a call of set_config. Its parameters are counted from 1.
type BoundSetting struct {
	// ValueParam is 0 unless the value is bound too. Literal says that the text gives it, as Value.
	NameParam, ValueParam int
	Value                 string
	Literal               bool
	// Vouched are the connection's read_settings.
	Vouched []string
}

// Is reports whether the statement has any of the traits.
func (s *Statement) Is(t Traits) bool { return s.Traits&t != 0 }

// HoldsState reports whether the statement may leave its session with something that no rollback takes
// away and no read could have got: a lock, a role or a setting.
func (s *Statement) HoldsState() bool {
	command, _, _ := strings.Cut(s.Verb, " ")
	switch {
	case s.Kind == Read, s.Control == Cancel, s.Control == Kill:
		return false
	case s.Kind == Admin:
		defines := slices.Contains([]string{"CREATE", "ALTER", "DROP", "RENAME", "COMMENT"}, command) && len(s.Tables) == 0
		return !defines && command != "GRANT" && command != "REVOKE"
	case s.Kind == Unknown:
		return command != "NOTIFY"
	default:
		// PostgreSQL's LOCK ends with its transaction. MySQL's commits, and lasts.
		return s.Is(SessionLock) || command == "LOCK" && s.Is(Commits) || command == "FLUSH" || command == "HANDLER" || command == "SET"
	}
}

// Control marks a statement that changes state which the proxy follows.
type Control uint8

// The controls. Cancel and Kill are Admin, and are set only where the statement does nothing else;
// the gate lets them pass when the target is the same agent's.
const (
	NoControl      Control = iota
	Begin                  // BEGIN, START TRANSACTION
	Commit                 // COMMIT, END; also PREPARE TRANSACTION, which is Admin
	Rollback               // ROLLBACK, ABORT
	Savepoint              // SAVEPOINT
	Release                // RELEASE SAVEPOINT
	RollbackTo             // ROLLBACK TO SAVEPOINT
	SetTransaction         // this transaction's characteristics or snapshot; in MySQL, the next one's
	SetSession             // the default characteristics of transactions
	ExportSnapshot         // SELECT pg_export_snapshot(), and nothing else
	Reset                  // RESET ALL, DISCARD ALL
	Prepare                // a Read, whatever its body
	Execute                // EXECUTE; a body that has a Control of its own is Forbidden
	Deallocate             // DEALLOCATE, DROP PREPARE
	Cancel                 // KILL QUERY id, SELECT pg_cancel_backend(id)
	Kill                   // KILL [CONNECTION] id
	Status                 // SHOW writegate.status, SHOW WRITEGATE STATUS, or a Call: the proxy answers it
)

// Access is the access mode that a statement asks for.
type Access uint8

// The access modes. Resetting the session's default counts as ReadWrite.
const (
	Unstated Access = iota
	ReadOnly
	ReadWrite
)

// Traits are facts about a statement that the gate and the guards act on.
type Traits uint32

// The traits.
const (
	// NoWhere is an UPDATE or DELETE, at any depth, with no WHERE that mentions a column.
	NoWhere Traits = 1 << iota
	// Unfenced is a read that the second guard cannot cover inside a writable transaction: a WITH
	// HOLD cursor in PostgreSQL, one that reaches a vouched function in MySQL.
	Unfenced
	// Standalone cannot, or may not, run inside a transaction block: VACUUM, CALL, DO, DISCARD ALL.
	Standalone
	// Commits is a statement that commits the open transaction, or may: MySQL's DDL and CALL.
	Commits
	// Chain is COMMIT or ROLLBACK AND CHAIN.
	Chain
	// Upload takes rows from the client: COPY FROM STDIN, LOAD DATA LOCAL.
	Upload
	// Counted is a write whose reply counts all the rows that its own text changes.
	Counted
	// Undercounted is a write that also changes rows through a function, which its reply leaves out.
	Undercounted
	// Rowless is an Edit whose text changes no rows: a locking read, a sequence call.
	Rowless
	// Diagnostic is a MySQL read that uses what the statement before it left: SHOW WARNINGS,
	// ROW_COUNT(), FOUND_ROWS(), @@warning_count.
	Diagnostic
	// Settings may change a session setting, the search path or the current database.
	Settings
	// Relexes may change Env: the character set, sql_mode or the current database.
	Relexes
	// Autocommit assigns MySQL's autocommit, which may commit the open transaction.
	Autocommit
	// ExplainsWrite is MySQL's plain EXPLAIN of a write: a Read that a read-only session refuses.
	ExplainsWrite
	// DefinesUncommittedCode is an Unknown or Admin statement that leaves its code where the rest of its transaction
	// can run it unseen: in a view that the catalog does not show yet, or a cursor that can go back.
	DefinesUncommittedCode
	// SessionLock takes a lock that lasts as long as the session, though its kind is less than Unknown.
	SessionLock
	// Measured is a PostgreSQL statement that changes rows, all of which the transaction's statistics count.
	Measured
	// AddsOnly is a bulk load that leaves the rows which are there as they are.
	AddsOnly
	// OnlyReshapes changes nothing that the catalog copy holds, if each Reshaped table is then plain or gone.
	OnlyReshapes
	// ShowsGrants is a SHOW GRANTS that needs no approval. In MariaDB its rows hold the account's password hash.
	ShowsGrants
)
