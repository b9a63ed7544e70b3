package pgwire

import (
	"bytes"
	"encoding/binary"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/pgwire/codec"
	"writegate/pgwire/guard"
)

var errStalePortal = engine.Deny(engine.Unsupported, "other statements ran between this portal's Bind and its Execute; bind it again")

// portalStep is the step of a portal's statement, and the grant that covers it.
func (r *run) portalStep(p *portal) (guard.Step, *grant) {
	b := r.batch
	// DISCARD ALL commits by itself, so what follows it in the batch has another transaction.
	alone := b.binds == 1 && r.executed[p] || first(p.verdict).Control == classify.Reset && first(p.verdict).Is(classify.Standalone)
	step := guard.Step{Statement: first(p.verdict), Part: p.part, Alone: alone, Block: r.writable && (b.binds > 1 || !b.ended())}
	if len(p.verdict.Statements) == 0 {
		return step, nil
	}
	return step, p.grant.covering(p.part, 0)
}

// enterPrepared readies the session for a Parse or a Describe, which can run code too. One whose
// statement is bound in this batch goes where the Bind will.
func (r *run) enterPrepared(prepared *statement) bool {
	if bind := r.firstBind[prepared]; bind != nil && r.denial == nil {
		return r.enter(r.portalStep(bind.portal))
	}
	statement := first(prepared.verdict)
	step := guard.Step{Statement: &classify.Statement{Verb: statement.Verb}}
	if statement.Kind == classify.Read {
		step.Statement.Control = statement.Control
	}
	r.session.guard.Enter(step)
	return true
}

func (r *run) parse(m *message) {
	if refused(m.verdict) || r.denial != nil && m.preparesCode() {
		m.abandon()
		r.session.failText(r.denial, string(m.statement.sql))
		return
	}
	if !r.enterPrepared(m.statement) {
		m.abandon()
		return
	}
	message := r.bytes(m)
	if statement := first(m.verdict); substituted(statement) {
		// It may be bound in any transaction, so it is prepared in its guarded form.
		text := statement.Guarded
		if text == "" {
			text = r.substitute(statement)
		}
		body := codec.ParseBody(codec.CString(m.statement.name), r.session.charset.Load().EncodeLossy(text), m.statement.declared)
		message = codec.AppendMessage(nil, codec.MsgParse, body)
	}
	r.forward(m, message)
}

func (r *run) describeOrClose(m *message) {
	if m.kind == codec.MsgDescribe && r.bytes(m)[codec.HeaderBytes] == codec.OfStatement && m.statement != nil && !r.enterPrepared(m.statement) {
		return
	}
	r.forward(m, r.bytes(m))
}

func (r *run) forward(m *message, message []byte) {
	r.session.link.send(r.reply(m), message)
	r.session.touch(m)
}

func (r *run) bind(m *message) {
	bind, _ := codec.ParseBind(r.bytes(m)[codec.HeaderBytes:])
	if m.unknown {
		// Code may have prepared the name unseen. Once it is closed, the server's error is true.
		r.session.closeName(showErrors, codec.OfStatement, codec.CString(string(bind.Statement)))
		r.forward(m, r.bytes(m))
		return
	}
	p := m.portal
	if r.denial != nil && p.verdict.Fault != nil {
		m.abandon()
		r.session.fail(r.denial)
		return
	}
	step, by := r.portalStep(p)
	if !r.enter(step, by) {
		m.abandon()
		return
	}
	if by != nil {
		by.waiting[p] = true
		if by.permit.Bounded() {
			// The portal may be executed in a later batch, when these bytes have gone.
			kept, _ := codec.ParseBind(bytes.Clone(r.bytes(m)[codec.HeaderBytes:]))
			by.bound[p.part] = binding{m.statement, kept.Arguments}
			if kept.Count > 0 && r.firstBind[m.statement] == m {
				r.session.sendAs(reply{show: showErrors, statement: m.statement}, codec.MsgDescribe, []byte{codec.OfStatement}, codec.CString(m.statement.name))
			}
		}
	}
	var text string
	edited := p.grant != nil && p.grant.request.Parts[p.part].Edited
	switch {
	case edited:
		text = p.grant.request.Parts[p.part].SQL
	case substituted(step.Statement):
		text = r.substitute(step.Statement)
		if text == "" {
			text = string(m.statement.sql)
		}
	default:
		r.forward(m, r.bytes(m))
		return
	}
	encoded, denial := encodeSQL(r.session.charset.Load(), text)
	if denial != nil || !r.session.link.drain() {
		m.abandon()
		if denial != nil {
			r.session.fail(denial)
		}
		return
	}
	r.session.parseOwn(reply{show: showErrors}, encoded, r.settledTypes(m.statement, bind.Count))
	if edited && r.firstBind[m.statement] == m && !r.keepsColumns(m.statement) {
		m.abandon()
		r.session.closeName(showErrors, codec.OfStatement, ownCName)
		r.session.fail(errEditedColumns)
		return
	}
	r.forward(m, codec.AppendMessage(nil, codec.MsgBind, codec.CString(string(bind.Portal)), ownCName, bind.Tail))
	r.session.closeName(showErrors, codec.OfStatement, ownCName)
}

// settledTypes gives the types that the server chose for a statement that it has prepared, so that
// another text reads the same values.
func (r *run) settledTypes(prepared *statement, count int) []uint32 {
	if count > 0 && prepared.types == nil {
		r.session.sendAs(reply{show: showErrors, statement: prepared}, codec.MsgDescribe, []byte{codec.OfStatement}, codec.CString(prepared.name))
		r.session.link.drain()
	}
	return prepared.types
}

func (r *run) execute(m *message) error {
	p := m.portal
	if p == nil {
		if r.enter(guard.Step{Statement: &plainRead}, nil) {
			r.forward(m, r.bytes(m))
		}
		return nil
	}
	step, by := r.portalStep(p)
	statement, message := step.Statement, r.bytes(m)
	switch {
	case p.rest != nil && r.session.guard.Status() != guard.Failed:
		if r.session.link.drain() {
			r.serveRest(p, rowLimit(message))
		}
		return nil
	case p.started && (m.stale || by == nil) && (statement.Control == classify.NoControl || statement.Control == classify.Execute):
		// Its later rows are fetched as a cursor's are.
		step.Statement, statement, by = &plainRead, &plainRead, nil
	case m.stale, by != nil && by != r.session.grant && !p.started:
		r.session.fail(errStalePortal)
		return nil
	case by == nil && statement.Kind != classify.Read && statement.Control != classify.Cancel:
		r.session.fail(errStalePortal)
		return nil
	}
	owed := r.reply(m)
	owed.off = r.columnsOff(statement)
	if !r.enter(step, by) {
		return nil
	}
	if ok, err := r.executes(step); !ok {
		return err
	}
	if p.started && by != nil || by == nil && statement.Control == classify.NoControl {
		p.started = true
		r.session.link.send(owed, message)
		if r.batch.binds > 1 {
			r.session.link.write(flushBytes)
		}
		r.session.touch(m)
		return nil
	}
	return r.executeFirst(m, owed, statement, by)
}

// executeFirst runs a covered statement or one with a Control.
func (r *run) executeFirst(m *message, owed reply, statement *classify.Statement, by *grant) error {
	p, message := m.portal, r.bytes(m)
	owed.result = &result{}
	owed.adopts = statement.Control == classify.Begin && r.session.guard.Wrapped()
	limit := 0
	p.started = true
	if by != nil {
		delete(by.waiting, p)
		owed.result, owed.verdict = r.session.watch(by), nil
		if by.permit.Bounded() && statement.Is(classify.Counted|classify.Measured) {
			// A suspended portal does not say how many rows it changed.
			limit = rowLimit(message)
			message = append(bytes.Clone(message[:len(message)-4]), allRows...)
		}
	}
	r.session.guard.Touch(statement, guard.Bound)
	held, err := r.perform(owed, message, statement, by, p.part, 0)
	if err != nil {
		return err
	}
	p.rest = held
	if held != nil {
		r.serveRest(p, limit)
	}
	if statement.Control != classify.NoControl && r.session.link.drain() {
		if err := r.leave(statement, owed.result.tag, p.target); err != nil {
			return err
		}
	}
	if r.session.guard.Loose() && r.session.link.drain() {
		// The default must be on again before the client's next message, Sync or not.
		if err := r.session.guard.End(); err != nil {
			return err
		}
		if !r.session.link.drain() {
			r.session.resumeSkipping()
		}
	}
	return nil
}

func rowLimit(execute []byte) int {
	return max(0, int(int32(binary.BigEndian.Uint32(execute[len(execute)-4:]))))
}

// serveRest answers an Execute from the result that a bounded write has already given.
func (r *run) serveRest(p *portal, limit int) {
	at, rows := 0, 0
	for at < len(p.rest) {
		kind, size := codec.Header(p.rest[at:])
		if kind == codec.MsgDataRow {
			rows++
			if limit > 0 && rows > limit {
				r.session.out.send(codec.AppendMessage(p.rest[:at:at], codec.MsgPortalSuspended))
				p.rest = p.rest[at:]
				return
			}
		}
		at += size
	}
	r.session.out.send(p.rest)
	p.rest = nil
}
