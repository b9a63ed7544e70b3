package mysqlwire

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/mysqlwire/codec"
	"writegate/mysqlwire/guard"
)

// maxNoticeBytes keeps the report of an edit within what clients keep of a warning.
const maxNoticeBytes = 400

// step is one statement of a request.
type step struct {
	*classify.Statement
	sql     []byte
	covered bool
	// replaced says that sql is not what the client sent or prepared.
	replaced bool
	// preface is a PREPARE to run first, with the statement's own rights.
	preface string
	// named is what a PREPARE will store.
	named *named
	// lent is the session as the permit has it, and stopped the permit's reason not to send the statement.
	lent    *lent
	stopped *engine.Denial
}

func (t *step) replace(sql []byte) { t.sql, t.replaced = sql, true }

func (t *step) bounded(r *request) bool {
	return t.covered && t.Is(classify.Counted) && r.permit.Bounded()
}

// staysInTransaction reports whether a transaction around the statement would hold what it writes.
func (t *step) staysInTransaction() bool {
	plain := t.Control == classify.NoControl || t.Control == classify.Execute
	return t.Is(classify.Counted) ||
		plain && (t.Kind <= classify.Edit || t.Kind == classify.Unknown) && !t.Is(classify.Commits|classify.Autocommit)
}

// mayRunAnything reports whether a statement was permitted as code that the proxy cannot follow.
func (t *step) mayRunAnything() bool {
	return t.covered && (t.Kind == classify.Read || t.Kind >= classify.Unknown)
}

// stepPermit is the permit of one statement. undo, if not nil, has a write that succeeded rolled back.
type stepPermit struct {
	permit          engine.Permit
	part, statement int
	reply           engine.Reply
	session         *lent
	undo            *engine.Denial
}

func (p *stepPermit) Count() *engine.Denial {
	if p.undo != nil {
		return p.undo
	}
	return p.permit.Wrote(p.part, p.statement, p.reply, p.session)
}

func (p *stepPermit) Learnt(outcome engine.TxOutcome) { p.permit.Learnt(p.part, p.statement, outcome) }

// unsent notes that err kept a statement from the server.
func (t *step) unsent(r *request, i int, err error) error {
	if t.covered {
		r.permit.Learnt(r.part, i, engine.RolledBack)
	}
	return err
}

// runStatement runs statement i. A database error is relayed and noted in the outcome. A denial is
// returned, with the statement's reply taken back.
func (s *session) runStatement(r *request, i int) error {
	t := step{Statement: r.statement(i), sql: r.text(i), replaced: r.edited, covered: r.permit != nil && r.permit.Covers(r.part, i)}
	if err := s.plan(r, &t, i); err != nil {
		return t.unsent(r, i, err)
	}
	asks := t.Is(classify.Diagnostic)
	if !asks {
		s.left.forget()
	}
	right := s.right(r, &t)
	guarded, err := s.guard.Before(t.Statement, right)
	if err != nil {
		return t.unsent(r, i, err)
	}
	if guarded {
		t.replace([]byte(t.Guarded))
	}

	x := exchange{hold: t.bounded(r), upload: t.covered && r.uploads && t.Is(classify.Upload)}
	last := i >= len(r.verdict.Statements)-1
	if !last {
		x.set = mysql.SERVER_MORE_RESULTS_EXISTS
	}
	if limit := s.gate.CaptureRows(); limit > 0 && r.outcome.Output == nil {
		x.table = &collector{limit: limit, binary: r.call.statement != nil}
	}
	if t.covered {
		t.lent = &lent{session: s, values: r.call.values}
	}
	if t.bounded(r) {
		t.stopped = r.permit.Before(r.part, i, t.lent)
		if t.lent.broken != nil {
			return t.unsent(r, i, t.lent.broken)
		}
	}
	if asks {
		s.left.restate(&t, &x, s.env)
	}
	s.restateReadOnly(&t, &x)
	if t.Is(classify.ShowsGrants) {
		x.censor = grantCensor(r.call.statement != nil)
	}
	cause, err := s.send(r, &t, &x)
	if err != nil {
		return err
	}

	var undo *engine.Denial
	if right == guard.BoundedWrite {
		undo = cause
	}
	err = s.conclude(r, &t, &x, i, undo)
	if err == nil && cause != nil && (x.Failure != nil || !t.covered && t.Control == classify.NoControl) {
		// SLEEP() and BENCHMARK() answer a kill with a result.
		err = cause
	}
	switch {
	case err != nil:
		s.retract(&x)
		return err
	case x.Failure != nil:
		r.outcome.Error = codec.ToUTF8(x.Failure.Error(), s.env.Charset)
		return nil
	case x.table != nil && x.table.Columns != nil:
		r.outcome.Output = &x.table.Table
	}
	r.outcome.Rows += x.touched()
	if r.edited && last {
		return s.notice(&x, editNotice(r))
	}
	return nil
}

// plan makes the last checks, and gives the statements that the proxy answers their stand-ins.
func (s *session) plan(r *request, t *step, i int) error {
	if denial := s.gate.Revoked(); denial != nil && t.Control != classify.Rollback {
		return denial
	}
	if i > 0 && !sameEnv(r.env, s.env) {
		now := s.gate.Classify(t.sql, s.env)
		if now.Fault != nil || len(now.Statements) != 1 || !sameStatement(t.Statement, &now.Statements[0]) {
			return engine.Deny(engine.Rejected, "statement %d reads differently after the settings that changed before it; "+
				"send it as a request of its own", i+1)
		}
	}
	if t.covered {
		if denial := r.permit.Check(r.part, i, guard.Atomic(t.Statement)); denial != nil {
			return denial
		}
	}
	switch {
	case t.Control == classify.Cancel, t.Control == classify.Kill:
		return s.planKill(r, t, i)
	case t.Kind != classify.Read && !t.covered:
		return engine.Deny(engine.Rejected, "statement %d is not covered by a permit", i+1)
	case t.Call != nil:
		return s.planCall(r, t)
	case t.Control == classify.Status:
		t.replace(s.statusQuery())
	case t.Control == classify.Prepare:
		return s.planNamed(t)
	case t.Control == classify.Execute && t.Name != "":
		return s.checkNamed(t)
	}
	return nil
}

func (s *session) right(r *request, t *step) guard.Right {
	switch {
	// A kill does not keep a write from committing by itself: SLEEP() and others swallow it.
	case t.bounded(r), t.covered && s.guard.Autocommits() && t.staysInTransaction():
		return guard.BoundedWrite
	case t.covered:
		return guard.Write
	case t.Is(classify.Unfenced):
	case t.Is(classify.ExplainsWrite) && s.gate.Tx.MayWrite():
		return guard.Plan
	case t.Is(classify.Diagnostic) && t.Control == classify.NoControl && !t.Is(classify.Autocommit) &&
		!t.StoredCode && !t.Says(classify.FromOrTable):
		return guard.Inspect
	}
	return guard.Read
}

// send has the server run a statement. It gives the cause of a cancel that reached it.
func (s *session) send(r *request, t *step, x *exchange) (*engine.Denial, error) {
	if t.covered && t.lent.failure != nil {
		s.substitute(x, t.lent.failure)
		return nil, nil
	}
	if t.stopped != nil {
		failure, _ := guard.Failure(t.stopped)
		s.substitute(x, failure)
		return t.stopped, nil
	}
	if err := s.beginStatement(); err != nil {
		cause, cancelled := errors.AsType[*engine.Denial](err)
		if !cancelled {
			return nil, err
		}
		failure, _ := guard.Failure(cause)
		s.substitute(x, failure)
		return cause, nil
	}
	r.sent = true
	if err := s.transmit(r, t, x); err != nil {
		return nil, err
	}
	r.sent = false
	s.left.ended(x, t.Is(classify.Diagnostic) && s.keepsConditions(t))
	return s.afterReply(x)
}

// afterReply follows the reply to a statement that a cancel could stop.
func (s *session) afterReply(x *exchange) (*engine.Denial, error) {
	killed, cause := s.endStatement()
	if !killed {
		return nil, nil
	}
	var err error
	if x.Failure == nil || x.Failure.Code != mysql.ER_QUERY_INTERRUPTED {
		// A kill that came as the statement ended may stay pending at the server, so spend it.
		s.left.disturbed = true
		_, err = s.unseen(standIn(0), nil)
	}
	return cause, err
}

func (s *session) transmit(r *request, t *step, x *exchange) error {
	if t.preface != "" {
		reply, err := s.unseen(t.preface, nil)
		if err != nil {
			return err
		}
		if reply.Failure != nil {
			s.substitute(x, reply.Failure)
			return nil
		}
	}
	c := &r.call
	p := c.statement
	switch {
	case p == nil:
		return s.roundTrip(x, mysql.COM_QUERY, t.sql)
	case t.replaced || p.deferred:
		return s.invokeText(x, t.sql, c.values)
	}
	var err error
	// A write gets no cursor, so that all of it runs now. Nor do rows that are censored, since a fetch is relayed as it comes.
	x.cursor = c.flags != 0 && !t.covered && x.censor == nil && !s.crashesAtFetch(t)
	switch {
	case t.covered, c.flags != 0 && !x.cursor:
		err = s.invoke(x, p.id, 0, c.values)
	case c.body == nil:
		err = s.invoke(x, p.id, c.flags, c.values)
	default:
		err = s.roundTrip(x, mysql.COM_STMT_EXECUTE, c.body)
	}
	p.serverHasTypes = x.Failure == nil && !t.covered
	return err
}

// crashesAtFetch spots EXPLAIN ANALYZE, a fetch from whose cursor ends MySQL 9.6 with a segfault.
func (s *session) crashesAtFetch(t *step) bool {
	return t.Verb == "EXPLAIN" && !s.login.server.isMariaDB() && t.Says(classify.Analyze)
}

// conclude lets the guard, the permit and the session's own state follow a reply. undo, if not nil,
// has a write that succeeded rolled back.
func (s *session) conclude(r *request, t *step, x *exchange, i int, undo *engine.Denial) error {
	var permit guard.Permit
	if t.covered {
		permit = &stepPermit{r.permit, r.part, i, engine.Reply{Rows: x.touched(), InsertID: x.insertID}, t.lent, undo}
	}
	refusal := s.guard.After(x.Reply, permit)
	if t.covered && t.lent.broken != nil {
		return t.lent.broken
	}
	if _, refused := guard.Failure(refusal); refusal != nil && !refused {
		return refusal
	}
	isolates := s.guard.Serializable() && (t.Is(classify.Settings) || t.Control == classify.SetSession)
	if t.Is(classify.Relexes) || t.mayRunAnything() || t.Verb == "DROP DATABASE" || isolates {
		if err := s.followEnv(); err != nil {
			return err
		}
	}
	if err := s.followNamed(t, x.Failure != nil); err != nil {
		return err
	}
	return refusal
}

func editNotice(r *request) string {
	sql := codec.AppendText(nil, r.sql, r.env.Charset)
	if len(sql) > maxNoticeBytes {
		sql = fmt.Appendf(nil, "%s...", strings.ToValidUTF8(string(sql[:maxNoticeBytes]), ""))
	}
	return "writegate: an operator edited the statement, and this ran in its place: " + string(sql)
}
