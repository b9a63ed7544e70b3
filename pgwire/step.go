package pgwire

import (
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/pgwire/codec"
	"writegate/pgwire/guard"
)

// run steps through one batch, waiting for the server wherever what comes next depends on it.
type run struct {
	session *session
	batch   *batch
	raw     []byte

	// request is what the gate was asked, if it was. sources are the messages of its parts.
	request *engine.Request
	sources []*message
	// denial is the gate's answer, and is raised at the first statement that needed one.
	denial *engine.Denial
	// permitted is the grant for this batch. The session's may be an earlier batch's.
	permitted *grant
	// tag is a command tag that the client gets if the request ends well.
	tag string
	// skipped says that the batch's Query came after a failure, so that only a Sync will be answered.
	skipped bool
	// read is the record of a Query that passed as a read, until the request's end completes it.
	read *engine.Read
	// writable says whether a block that the guard opens for a read is writable.
	writable bool
	// firstBind is each statement's first Bind in the batch; executed, the portals that it runs.
	firstBind map[*statement]*message
	executed  map[*portal]bool
	// answer is that of the message which is being sent.
	answer *callAnswer
}

// step runs a batch that cannot simply be forwarded.
func (s *session) step(b *batch, raw []byte) error {
	s.link.update(func() { s.link.driven = true })
	ok := s.link.drain()
	s.gate.SetPhase(engine.Running)
	if status := s.link.takeStatus(); status != 0 {
		s.guard.Observe(status, true)
	}
	if s.defaultOff.Swap(false) {
		s.guard.Suspect()
	}
	s.rollBack()

	r := &run{session: s, batch: b, raw: raw, skipped: !ok && b.last != codec.MsgSync}
	if ok && b.denial != nil {
		s.gate.Refuse(&engine.Request{}, b.denial)
		s.unlessStalled(b.denial, func() { s.fail(b.denial) })
	} else if ok {
		r.plan()
	}
	if err := r.messages(); err != nil {
		return err
	}
	synced := b.ended() && !r.skipped
	if synced {
		if err := r.end(); err != nil {
			return err
		}
	} else {
		s.link.drain()
		if s.link.state().failure != "" {
			s.guard.Failed()
		}
		s.reviewGrant()
	}
	if s.link.state().closed {
		return guard.ErrLost
	}
	s.link.update(func() {
		s.link.driven, s.link.committed = false, false
		if synced {
			s.gate.SetPhase(restingPhase(s.guard.Status()))
		} else {
			s.gate.SetPhase(engine.IdleInTransaction)
		}
	})
	return nil
}

// plan looks the batch over, and has the gate decide on it if it must.
func (r *run) plan() {
	r.firstBind, r.executed = map[*statement]*message{}, map[*portal]bool{}
	for i := range r.batch.messages {
		switch m := &r.batch.messages[i]; {
		case m.kind == codec.MsgBind && r.firstBind[m.statement] == nil:
			r.firstBind[m.statement] = m
		case m.kind == codec.MsgExecute:
			r.executed[m.portal] = true
		}
	}
	r.answerCalls()
	if slices.ContainsFunc(r.batch.messages, func(m message) bool { return m.preparesCode() }) {
		r.askToPrepare()
	}
	if r.batch.route == routeAsk && r.denial == nil {
		r.askGate()
	}
	r.writable = r.permitted != nil || r.request == nil && r.defaultsToWritable()
}

func (r *run) messages() error {
	for i := range r.batch.messages {
		m := &r.batch.messages[i]
		if m.kind == codec.MsgSync || m.kind == codec.MsgFlush {
			continue
		}
		r.session.rollBack()
		if codec.EndsRequest(m.kind) && r.batch.denial == nil {
			r.skipped = !r.session.link.drain()
		}
		if state := r.session.link.state(); state.failure != "" || state.closed {
			m.abandon()
			continue
		}
		if r.denied(m) {
			continue
		}
		r.answer = m.answer
		var err error
		switch m.kind {
		case codec.MsgQuery, codec.MsgFunctionCall:
			err = r.query(m)
		case codec.MsgParse:
			r.parse(m)
		case codec.MsgBind:
			r.bind(m)
		case codec.MsgExecute:
			err = r.execute(m)
		default:
			r.describeOrClose(m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// end answers the client's Sync or Query with the server's own status.
func (r *run) end() error {
	r.clearUnrun()
	if r.session.guard.Wrapped() {
		if denial := r.declareCheck(); denial != nil {
			r.session.fail(denial)
		}
	}
	if err := r.session.guard.End(); err != nil {
		return err
	}
	if slices.ContainsFunc(r.batch.messages, func(m message) bool { return m.holdsSecret() }) {
		r.session.replaceShownText()
	}
	r.session.reviewGrant()
	var out []byte
	if r.tag != "" && r.session.link.state().failure == "" {
		out = codec.AppendMessage(out, codec.MsgCommandComplete, codec.CString(r.tag))
	}
	if r.read != nil {
		r.read.Error = r.session.link.state().failure
		r.session.gate.Record(r.read)
	}
	r.session.link.update(func() { r.session.link.failure = "" })
	r.session.out.setBuffering(false)
	r.session.out.send(appendReady(out, r.session.guard.Status()))
	return nil
}

// clearUnrun tells the gate if a statement that may commit by itself failed before it began to run,
// as a CALL of a misspelt name does. After any other failure, some of its work may stand.
func (r *run) clearUnrun() {
	g := r.permitted
	if !r.session.guard.Loose() || g == nil || len(g.request.Parts) != 1 || r.session.link.drain() || r.session.link.state().closed {
		return
	}
	for _, outcome := range g.results {
		if skipped := outcome.tag == "" && outcome.err == ""; !skipped && !outcome.unrun {
			return
		}
	}
	g.permit.Learnt(0, 0, engine.RolledBack)
}

// enter readies the session for a statement. If it may not run, enter fails the request and
// reports false. by is the grant that covers the statement, or nil.
func (r *run) enter(step guard.Step, by *grant) bool {
	statement := step.Statement
	step.Covered, step.Writable = by != nil, r.writable
	unfenced := statement.Is(classify.Unfenced)
	if r.denial != nil && (statement.Kind != classify.Read || unfenced) {
		r.session.fail(r.denial)
		return false
	}
	r.session.guard.Enter(step)
	var denial *engine.Denial
	switch {
	case by != nil && r.session.guard.Open():
		denial = by.permit.Check(step.Part, step.Number, !r.session.guard.Loose())
	case by != nil && r.session.guard.Status() != guard.Failed, by == nil && unfenced && r.session.guard.Writable():
		denial = engine.Deny(engine.Locked, "the lock changed while the request ran; roll back and try again")
	}
	if denial != nil {
		r.session.fail(denial)
	}
	return denial == nil
}

// executes reports whether a statement that has been entered may now be executed.
func (r *run) executes(step guard.Step) (bool, error) {
	if !r.session.guard.Executes(step) {
		return false, nil
	}
	control := step.Statement.Control
	if (control == classify.Commit || control == classify.Rollback) && r.session.guard.Wrapped() && r.session.link.drain() {
		// The client has opened no block, but the server sees the guard's.
		r.session.out.send(appendReport(nil, codec.MsgNotice, "WARNING", codeNoTransaction, []byte("there is no transaction in progress"), 0))
	}
	if control == classify.Commit {
		return r.commit(step.Statement)
	}
	return true, nil
}

// commit reports whether the client's COMMIT may be sent. If not, the transaction ends in a denial.
func (r *run) commit(statement *classify.Statement) (bool, error) {
	if !r.session.link.drain() {
		return false, nil
	}
	if ok, err := r.boundCommit(statement); !ok {
		return false, err
	}
	denial := r.session.guard.Commit()
	if denial == nil {
		return true, nil
	}
	r.session.rollBack()
	if err := r.session.guard.Abandon(); err != nil {
		return false, err
	}
	r.session.fail(denial)
	return false, nil
}

// leave follows a statement with a Control that has succeeded.
func (r *run) leave(statement *classify.Statement, tag string, target uint64) error {
	if statement.Control == classify.Cancel {
		// The server has signalled the backend, which is idle if its request is held.
		if sibling := r.session.gate.Sibling(target); sibling != nil {
			sibling.Withdraw()
		}
	}
	r.session.rename(statement, tag)
	before := r.session.reportedDefault()
	err := r.session.guard.Leave(statement, tag)
	if now := r.session.reportedDefault(); now != before {
		r.session.out.send(encode(nil, &pgproto3.ParameterStatus{Name: readOnlyDefault, Value: now}))
	}
	return err
}

// substituted reports whether the server is given another text than the client's.
func substituted(statement *classify.Statement) bool {
	return statement.Control == classify.Status || statement.Guarded != ""
}

// substitute is the text to run for a statement now, or empty for the client's own. READ WRITE is
// left as it is where it changes nothing, since READ ONLY there would.
func (r *run) substitute(statement *classify.Statement) string {
	switch {
	case statement.Call != nil:
		return r.callQuery(statement.Call)
	case statement.Control == classify.Status:
		return statusQuery(r.session.gate.Status())
	case statement.Control != classify.SetSession && r.session.guard.Writable():
		return ""
	default:
		return statement.Guarded
	}
}

func statusQuery(columns, values []string) string {
	items := make([]string, len(columns))
	for i, name := range columns {
		items[i] = "'" + strings.ReplaceAll(values[i], "'", "''") + `'::pg_catalog.text AS "` + name + `"`
	}
	return "SELECT " + strings.Join(items, ", ")
}

func (r *run) bytes(m *message) []byte { return r.raw[m.start:m.end] }

// reply is what the server owes for a message. What the gate has on record is not logged as a read.
func (r *run) reply(m *message) reply {
	owed := m.reply(time.Now())
	if r.permitted != nil || r.denial != nil {
		owed.verdict = nil
	}
	return owed
}
