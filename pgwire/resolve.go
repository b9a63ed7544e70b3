package pgwire

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"writegate/classify"
	"writegate/classify/postgres"
	"writegate/internal/engine"
	"writegate/pgwire/codec"
	"writegate/pgwire/guard"
)

const (
	// maxLoggedBindBytes is the size above which a read's values are not kept for the log.
	maxLoggedBindBytes = 64 << 10
	// maxPreparedBytes bounds the text of a session's prepared statements, each with its overhead.
	maxPreparedBytes  = 2 * engine.MaxRequestBytes
	statementOverhead = 512
	// keptOverhead is what a statement or a portal takes beyond its bytes, with its verdict and its name.
	keptOverhead = 1 << 10
)

var errMalformed = engine.Deny(engine.BadProtocol, "a message is malformed, or its text has a NUL byte")

// resolve classifies a message's text and looks its names up. A denial refuses the whole batch.
func (s *session) resolve(b *batch, m *message, body []byte) *engine.Denial {
	f := codec.Fields{Rest: body}
	switch m.kind {
	case codec.MsgQuery:
		return s.resolveQuery(b, m, f)
	case codec.MsgFunctionCall:
		return s.resolveCall(b, m, f)
	case codec.MsgParse:
		return s.resolveParse(b, m, f)
	case codec.MsgBind:
		return s.resolveBind(b, m, body)
	case codec.MsgExecute:
		return s.resolveExecute(b, m, f)
	case codec.MsgDescribe, codec.MsgClose:
		return s.resolveNamed(m, f)
	default:
		if !f.Done() {
			return errMalformed
		}
		return nil
	}
}

func (s *session) resolveQuery(b *batch, m *message, f codec.Fields) (denial *engine.Denial) {
	raw := f.CString()
	if !f.Done() {
		return errMalformed
	}
	m.text, denial = s.text(raw)
	if denial != nil {
		return denial
	}
	m.verdict = s.gate.Classify(m.text, s.env)
	s.tick++
	b.note(m.verdict)
	if hasSeveralQueries(m.verdict) {
		b.need(routeStep)
	}
	for i := range m.verdict.Statements {
		if s.recodes(&m.verdict.Statements[i]) {
			s.encoding = max(s.encoding, encodingChanged)
		}
	}
	return nil
}

// hasSeveralQueries reports whether more than one statement of a text may take long. The server answers them
// all at once, so they are sent one by one, for each to be timed.
func hasSeveralQueries(verdict *classify.Verdict) bool {
	queries := 0
	for i := range verdict.Statements {
		if s := &verdict.Statements[i]; s.Control == classify.NoControl && s.Verb != "SET" && s.Verb != "RESET" && s.Verb != "SHOW" || s.Control == classify.Execute {
			queries++
		}
	}
	return queries > 1
}

// note records what a text that is about to run needs.
func (b *batch) note(verdict *classify.Verdict) {
	if verdict.Kind != classify.Read {
		b.need(routeAsk)
	}
	for i := range verdict.Statements {
		statement := &verdict.Statements[i]
		if statement.Is(classify.Unfenced) {
			b.need(routeAsk)
		}
		b.fetches = b.fetches || statement.Verb == "FETCH" || statement.Verb == "MOVE"
		if changesNames(statement) || substituted(statement) || statement.Shows != nil {
			b.need(routeStep)
		}
	}
}

// changesNames reports whether SQL changes the prepared statements, which Parse shares with it.
func changesNames(statement *classify.Statement) bool {
	return statement.Control == classify.Prepare || statement.Control == classify.Deallocate || statement.Control == classify.Reset
}

// resolveCall classifies a fast-path call as the SELECT that would do the same.
func (s *session) resolveCall(b *batch, m *message, f codec.Fields) *engine.Denial {
	oid, arguments := uint32(f.Int32()), f.Arguments()
	f.Take(2)
	if !f.Done() {
		return errMalformed
	}
	name, ok := s.protocol.catalog.FunctionName(s.ctx, s.server, oid)
	if !ok {
		return engine.Deny(engine.Unsupported, "no function has the OID %d", oid)
	}
	spelled := make([]string, arguments.Count)
	for i := range spelled {
		spelled[i] = "$" + strconv.Itoa(i+1)
	}
	m.text = fmt.Appendf(nil, "SELECT %s(%s)", name, strings.Join(spelled, ", "))
	m.verdict = withValues(s.gate.Classify(m.text, s.env), arguments)
	s.tick++
	b.note(m.verdict)
	return nil
}

func (s *session) resolveParse(b *batch, m *message, f codec.Fields) *engine.Denial {
	name, raw, declared := f.CString(), f.CString(), f.OIDs()
	if !f.Done() {
		return errMalformed
	}
	if denial := s.checkName(name); denial != nil {
		return denial
	}
	text, denial := s.text(raw)
	if denial != nil {
		return denial
	}
	if len(name) > 0 {
		if denial := s.weighPrepared(len(text)); denial != nil {
			return denial
		}
		s.tick++
	}
	m.statement = &statement{name: string(name), sql: bytes.Clone(text), declared: declared}
	if denial := keep(s, m.statement, name, len(text)+4*len(declared)); denial != nil {
		m.statement = nil
		return denial
	}
	s.judge(m.statement)
	m.change = s.statements.set(name, m.statement, s.epoch)
	m.verdict = s.parseVerdict(m.statement)
	if m.verdict.Fault != nil && !m.verdict.Unparsed {
		b.need(routeAsk)
		b.cut()
	}
	if substituted(first(m.verdict)) || m.preparesCode() {
		b.need(routeStep)
	}
	return nil
}

// preparesCode reports whether a message is a Parse of text that names code which is not a read.
// Preparing alone can run it: a literal of an array type meets its domain's checks, for one.
func (m *message) preparesCode() bool {
	return m.kind == codec.MsgParse && m.verdict != nil && m.verdict.Kind >= classify.Unknown &&
		first(m.verdict).Control != classify.Cancel && !m.statement.executes
}

// parseVerdict is the verdict on preparing a statement, which has a Fault only if that is refused.
// A write may be prepared: it is its execution that is decided on.
func (s *session) parseVerdict(prepared *statement) *classify.Verdict {
	verdict := *prepared.verdict
	switch {
	case verdict.Fault != nil && prepared.executes:
		verdict.Fault = nil
	case verdict.Fault == nil && len(verdict.Statements) > 1 && (verdict.Kind != classify.Read || substituted(&verdict.Statements[0])):
		verdict.Kind = max(verdict.Kind, classify.Unknown)
		verdict.Fault = &classify.Fault{Cause: classify.Syntax, Message: "cannot insert multiple commands into a prepared statement"}
	default:
		return prepared.verdict
	}
	return new(verdict)
}

// judge gives a prepared statement's verdict as of now.
func (s *session) judge(prepared *statement) *classify.Verdict {
	generation := s.gate.Generation()
	if prepared.verdict == nil || prepared.generation != generation || prepared.executes || prepared.verdict.Missing {
		s.lookedUp = false
		env := s.env
		for _, oid := range prepared.declared {
			if oid >= postgres.FirstUserOID {
				env.ParamTypes = append(env.ParamTypes, oid)
			}
		}
		prepared.verdict, prepared.generation = s.gate.Classify(prepared.sql, env), generation
		prepared.executes = s.lookedUp
	}
	return prepared.verdict
}

// keep counts a statement or a portal against the process's memory, unless it is small and the next will replace it.
func keep[T any](s *session, value *T, name []byte, size int) *engine.Denial {
	if len(name) == 0 && size <= engine.SmallRequestBytes {
		return nil
	}
	return engine.Keep(s.gate.Memory, value, size+keptOverhead)
}

func (s *session) weighPrepared(size int) *engine.Denial {
	s.preparedBytes += size + statementOverhead
	if s.preparedBytes <= maxPreparedBytes {
		return nil
	}
	s.preparedBytes = size + s.statements.weigh(func(p *statement) int { return len(p.sql) + statementOverhead })
	if s.preparedBytes <= maxPreparedBytes {
		return nil
	}
	return engine.Deny(engine.TooLarge, "the session's prepared statements pass %d MiB; close some", maxPreparedBytes>>20)
}

func (s *session) resolveBind(b *batch, m *message, body []byte) *engine.Denial {
	bind, ok := codec.ParseBind(body)
	if !ok {
		return errMalformed
	}
	for _, name := range [][]byte{bind.Portal, bind.Statement} {
		if denial := s.checkName(name); denial != nil {
			return denial
		}
	}
	if b.binds == 0 {
		s.forgetPortals()
	}
	b.binds++
	m.statement = lookUp(s, &s.statements, bind.Statement)
	if m.statement == nil {
		m.unknown = true
		b.need(routeStep)
		return nil
	}
	m.verdict = withValues(s.judge(m.statement), bind.Arguments)
	b.note(m.verdict)
	m.portal = &portal{statement: m.statement, verdict: m.verdict, tick: s.tick}
	if m.verdict.Kind != classify.Read || len(body) <= maxLoggedBindBytes {
		m.portal.bind = bytes.Clone(body)
	}
	if denial := keep(s, m.portal, bind.Portal, len(m.portal.bind)); denial != nil {
		return denial
	}
	m.change = s.portals.set(bind.Portal, m.portal, s.epoch)
	return nil
}

// forgetPortals drops named portals when the transaction that they lived in has surely ended.
func (s *session) forgetPortals() {
	if len(s.portals.named) == 0 || s.link.sent != sentSync {
		return
	}
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	if s.link.owed == 0 && s.link.status == guard.Idle {
		s.portals.named = nil
	}
}

func (s *session) resolveExecute(b *batch, m *message, f codec.Fields) *engine.Denial {
	name := f.CString()
	f.Int32()
	if !f.Done() {
		return errMalformed
	}
	if denial := s.checkName(name); denial != nil {
		return denial
	}
	p := lookUp(s, &s.portals, name)
	if p == nil {
		s.tick++
		return nil
	}
	m.portal, m.statement, m.verdict = p, p.statement, p.verdict
	statement := first(p.verdict)
	if p.verdict.Kind == classify.Read {
		m.stale = p.tick != s.tick && (statement.Control != classify.NoControl || p.statement.executes || statement.Is(classify.Unfenced))
		s.tick++
	} else {
		m.stale = p.tick != s.tick
	}
	if !m.stale {
		p.tick = s.tick
	}
	if m.stale || p.verdict.Kind != classify.Read || changesNames(statement) ||
		statement.Is(classify.Unfenced) || statement.Shows != nil {
		b.need(routeStep)
	}
	// What follows these depends on how they end.
	if changesNames(statement) || statement.Is(classify.Upload) {
		b.cut()
	}

	switch statement.Control {
	case classify.Commit, classify.Rollback, classify.RollbackTo:
		// The end of a transaction can undo an earlier change.
		if s.encoding != encodingUntouched {
			s.encoding = encodingChanging
		}
	}
	if s.recodes(statement) {
		s.encoding = encodingChanging
	}
	return nil
}

func (s *session) resolveNamed(m *message, f codec.Fields) *engine.Denial {
	of, name := f.Take(1), f.CString()
	if !f.Done() || of[0] != codec.OfStatement && of[0] != codec.OfPortal {
		return errMalformed
	}
	if denial := s.checkName(name); denial != nil {
		return denial
	}
	switch {
	case m.kind == codec.MsgClose && of[0] == codec.OfStatement:
		m.change = s.statements.set(name, nil, s.epoch)
	case m.kind == codec.MsgClose:
		m.change = s.portals.set(name, nil, s.epoch)
	case of[0] == codec.OfStatement:
		m.statement = lookUp(s, &s.statements, name)
	default:
		if p := lookUp(s, &s.portals, name); p != nil {
			m.statement = p.statement
		}
	}
	return nil
}

// lookUp gives what a name means, waiting for the server's answers if it turns on them.
func lookUp[T any](s *session, table *names[T], name []byte) *T {
	value, sure := table.get(name, s.epoch)
	if !sure {
		s.link.drain()
		value, sure = table.get(name, s.epoch)
	}
	if !sure {
		return nil
	}
	return value
}

func (s *session) preparedText(name string) (string, bool) {
	s.lookedUp = true
	if name == "" || s.checkName([]byte(name)) != nil {
		return "", false
	}
	prepared := lookUp(s, &s.statements, []byte(name))
	if prepared == nil {
		return "", false
	}
	return string(prepared.sql), true
}

// rename follows SQL that has changed the prepared statements.
func (s *session) rename(done *classify.Statement, tag string) {
	switch {
	case done.Control == classify.Prepare:
		prepared := &statement{name: done.Name, sql: []byte(done.Body)}
		prepared.parsed.Store(true)
		s.statements.set([]byte(done.Name), prepared, s.epoch).resolve(true)
	case tag == "DEALLOCATE ALL", tag == "DISCARD ALL":
		s.statements.named = nil
	case done.Control == classify.Deallocate:
		s.statements.set([]byte(done.Name), nil, s.epoch).resolve(true)
	}
}
