package mysqlwire

import (
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/mysqlwire/codec"
	"writegate/mysqlwire/guard"
)

var errOneStatement = engine.Deny(engine.BadSyntax, "the text has several statements, but only one is allowed here; "+
	"send them one by one, or turn on the driver's multi-statement option")

// emptyStatement stands for a text with nothing to run, which the server answers as it likes.
var emptyStatement classify.Statement

// request is a text, or one execution of a prepared statement, on its way through the gate.
type request struct {
	// sql is borrowed.
	sql     []byte
	env     classify.Env
	verdict *classify.Verdict
	// call has no statement for a text.
	call call

	permit engine.Permit
	// part is its place in the batch that the permit covers.
	part int
	// edited says that sql and verdict are an operator's; uploads that the client's text offered a file.
	edited, uploads bool
	outcome         engine.Result
	// sent says that a statement has gone to the server and has no reply yet.
	sent bool
}

func (r *request) statement(i int) *classify.Statement {
	if len(r.verdict.Statements) == 0 {
		return &emptyStatement
	}
	return &r.verdict.Statements[i]
}

// text is Verdict.Text without a copy.
func (r *request) text(i int) []byte {
	if len(r.verdict.Statements) <= 1 {
		return r.sql
	}
	return r.sql[r.statement(i).Start:r.statement(i).End]
}

func (r *request) has(traits classify.Traits) bool {
	for i := range r.verdict.Statements {
		if r.verdict.Statements[i].Is(traits) {
			return true
		}
	}
	return false
}

// query serves COM_QUERY.
func (s *session) query(sql []byte) error {
	r := request{sql: sql, env: s.env, verdict: s.gate.Classify(sql, s.env)}
	if r.verdict.Fault != nil && string(sql) == dollarProbe {
		r.verdict = dollarProbeVerdict
	}
	if len(r.verdict.Statements) > 1 && !s.multi {
		return s.refuse(&r, errOneStatement)
	}
	return s.handle(&r)
}

// handle takes a request through the gate and to the database.
func (s *session) handle(r *request) error {
	if denial := s.gate.Revoked(); denial != nil && r.statement(0).Control != classify.Rollback {
		return s.abandon(r.statement(0), s.refuse(r, denial))
	}
	if s.needsFreshCatalog(r) {
		s.gate.Refresh()
		r.verdict = s.gate.Classify(r.sql, r.env)
	}
	if r.verdict.Kind != classify.Read || r.has(classify.Unfenced) {
		return s.ask(*r)
	}
	return s.runRead(r)
}

// needsFreshCatalog spots a read of stored code that may run in a writable transaction, on a server
// with tables that cannot roll back. If the code had just been made to write one, nothing could undo that.
func (s *session) needsFreshCatalog(r *request) bool {
	for i := range r.verdict.Statements {
		if statement := r.statement(i); statement.Kind == classify.Read && !statement.Storage.RollsBack() {
			return s.guard.Transaction() == engine.WritableTransaction || s.guard.OpensWritable() || i > 0 && s.gate.Tx.MayWrite()
		}
	}
	return false
}

// runRead runs a request that needs no permit, and logs it.
func (s *session) runRead(r *request) error {
	started := time.Now()
	err := s.run(r)
	s.read = engine.Read{SQL: r.sql, Verdict: r.verdict, Started: started, Result: r.outcome}
	if len(r.call.values) > 0 {
		s.read.Params = r.call.texts(&s.scratch, r.env.Charset)
	}
	s.gate.Record(&s.read)
	s.read = engine.Read{}
	return err
}

// run sends the statements one by one, until one fails, and notes the outcome.
func (s *session) run(r *request) error {
	for i := range max(1, len(r.verdict.Statements)) {
		s.gate.SetStatement(r.sql, r.verdict)
		if err := s.runStatement(r, i); err != nil {
			if failure, ok := guard.Failure(err); ok {
				r.outcome.Error = failure.Message
			} else {
				r.outcome.Error, r.outcome.Unseen = "the session ended before the answer came", r.sent
			}
			return s.abandon(r.statement(i), err)
		}
		if r.outcome.Error != "" {
			break
		}
	}
	return nil
}

// abandon ends a revoked transaction if the statement that err fails is its COMMIT.
func (s *session) abandon(statement *classify.Statement, err error) error {
	if _, refused := guard.Failure(err); refused && statement.Control == classify.Commit && s.gate.Revoked() != nil {
		if err := s.guard.Abandon(); err != nil {
			return err
		}
	}
	return err
}

// describe copies a request for the gate.
func (s *session) describe(r *request) *engine.Request {
	asked := &engine.Request{
		Parts:           []engine.Part{s.part(r)},
		Env:             r.env,
		Charset:         codec.Encodings[r.env.Charset],
		Transaction:     s.guard.Transaction(),
		ReadOnlySession: s.guard.ReadOnlySession(),
		CountsChanged:   !s.login.Can(mysql.CLIENT_FOUND_ROWS),
	}
	if asked.Transaction == engine.NoTransaction && r.verdict.Kind == classify.Read && s.guard.OpensWritable() {
		asked.Transaction = engine.WritableTransaction
	}
	return asked
}

func (s *session) part(r *request) engine.Part {
	part := engine.Part{
		SQL: string(r.sql), Verdict: r.verdict, Prepared: r.call.statement != nil || !s.multi,
		// An edit would be read in the session's Env, not in the one that it was judged in.
		Fixed: !sameEnv(r.env, s.env),
	}
	for _, text := range r.call.texts(&s.scratch, r.env.Charset) {
		var param *string
		if text != nil {
			param = new(string(text))
		}
		part.Params = append(part.Params, param)
	}
	for _, value := range r.call.values {
		part.Types = append(part.Types, uint32(value.Kind))
		part.Numeric = append(part.Numeric, value.IsNumber())
	}
	return part
}

// describeOnly is a request for the log, of which the proxy has only a description or the start.
func (s *session) describeOnly(text []byte) *engine.Request {
	return s.describe(&request{sql: text, env: s.env, verdict: &classify.Verdict{Kind: classify.Unknown}})
}

// refuse records a request that the session itself turns away.
func (s *session) refuse(r *request, denial *engine.Denial) error {
	s.gate.Refuse(s.describe(r), denial)
	return denial
}
