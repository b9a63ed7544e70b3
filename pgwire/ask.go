package pgwire

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/pgwire/codec"
	"writegate/pgwire/guard"
)

// grant is a permit in use. It outlives its batch while a portal that it covers waits for Execute.
type grant struct {
	permit  engine.Permit
	request *engine.Request
	results []*result
	// waiting are the portals that have been bound and not executed.
	waiting map[*portal]bool
	// fetched says that SQL may have run a waiting portal, as a cursor.
	fetched bool
	// bound has the values of each part, if the permit may need them.
	bound map[int]binding
}

// binding is a statement with the values of one Bind.
type binding struct {
	statement *statement
	arguments codec.Arguments
}

// covering gives the grant if it covers a statement, and nil otherwise.
func (g *grant) covering(part, statement int) *grant {
	if g == nil || !g.permit.Covers(part, statement) {
		return nil
	}
	return g
}

// askToPrepare asks the gate whether the batch may prepare code, before the server sees any of it.
func (r *run) askToPrepare() {
	request := r.describe(true)
	r.denial = r.session.gate.Decide(r.session.ctx, request).Denial
	if r.denial != nil {
		r.request = request
		r.apply()
	}
}

// askGate asks the gate about the batch, before any of it is sent.
func (r *run) askGate() {
	r.session.finishGrant()
	if !r.session.guard.Clear() {
		return
	}
	database := preview{r, make(chan struct{}, 1)}
	r.request = r.describe(false)
	r.request.Database = database
	r.denial = r.doomed()
	if r.denial != nil {
		r.session.gate.Refuse(r.request, r.denial)
		return
	}
	answer := r.session.gate.Decide(r.session.ctx, r.request)
	if answer.Action == engine.Hold {
		answer = r.wait(answer.Held)
	}
	permit, denial := answer.Permit, answer.Denial
	if denial == nil {
		database.finish()
	} else {
		// The server raises the denial, in its place among the request's statements. Those may take
		// long, so a Close first shows that the database answers at all.
		r.session.unlessStalled(denial, func() {
			database.finish()
			r.session.closeName(showErrors, codec.OfStatement, ownCName)
			r.session.link.drain()
		})
	}
	r.denial = denial
	if permit != nil {
		r.permitted = &grant{permit: permit, request: r.request, waiting: map[*portal]bool{}, bound: map[int]binding{}}
		r.session.grant = r.permitted
	}
	r.apply()
}

// wait tells the client that its request is held, and waits for the answer.
func (r *run) wait(held engine.Held) engine.Answer {
	waiting, answered := context.WithCancel(r.session.ctx)
	var telling sync.WaitGroup
	defer telling.Wait()
	defer answered()
	id, deadline := held.ID(), held.Deadline()
	telling.Go(func() { r.session.recovering(func() { r.tellHeld(waiting, id, deadline) }) })
	return held.Wait()
}

// describe puts the batch as the gate wants it: to be run, or first only to be prepared.
func (r *run) describe(preparing bool) *engine.Request {
	request := &engine.Request{
		Env: r.session.env, Transaction: r.session.guard.Transaction(), ReadOnlySession: r.session.guard.ReadOnlySession(), Preparing: preparing,
	}
	r.sources = nil
	texts, bound, namesMayHaveChanged := map[*statement]string{}, map[*portal]bool{}, false
	for i := range r.batch.messages {
		m := &r.batch.messages[i]
		part := engine.Part{Verdict: m.verdict, NamesMayHaveChanged: namesMayHaveChanged}
		switch {
		case m.kind == codec.MsgExecute:
			namesMayHaveChanged = namesMayHaveChanged || !bound[m.portal]
			continue
		case m.kind == codec.MsgQuery:
			part.SQL = string(m.text)
		case m.kind == codec.MsgFunctionCall:
			part.SQL, part.Params, part.Fixed = string(m.text), r.params(m, !preparing), true
		case m.kind == codec.MsgBind && !m.unknown:
			bound[m.portal] = true
			if _, seen := texts[m.statement]; !seen {
				texts[m.statement] = string(m.statement.sql)
			}
			part.SQL, part.Params, part.Prepared = texts[m.statement], r.params(m, !preparing), true
			part.Types = m.statement.declared
		case m.kind == codec.MsgParse && refused(m.verdict), preparing && m.preparesCode() && r.firstBind[m.statement] == nil:
			part.SQL = string(m.statement.sql)
		default:
			continue
		}
		request.Parts, r.sources = append(request.Parts, part), append(r.sources, m)
	}
	return request
}

// refused reports whether a verdict from parseVerdict stops the Parse.
func refused(verdict *classify.Verdict) bool { return verdict.Fault != nil && !verdict.Unparsed }

// doomed denies a request that the failed transaction would fail anyway, so that it makes no card.
func (r *run) doomed() *engine.Denial {
	lead := r.request.Parts[0].Verdict
	recovers := []classify.Control{classify.Commit, classify.Rollback, classify.RollbackTo}
	if r.session.guard.Status() != guard.Failed || refused(lead) || slices.Contains(recovers, first(lead).Control) {
		return nil
	}
	if denial := r.session.gate.Revoked(); denial != nil {
		return denial
	}
	return errAborted
}

// apply brings the gate's answer to the portals, and tells the client of an edit.
func (r *run) apply() {
	told := false
	for i, m := range r.sources {
		part := &r.request.Parts[i]
		if p := m.portal; p != nil {
			p.grant, p.part, p.verdict = r.permitted, i, part.Verdict
			if first(part.Verdict).Control == classify.Cancel {
				p.target, _ = part.Target(0)
			}
		}
		if part.Edited && !told {
			told = true
			r.session.out.send(appendNotice(nil, "an operator edited the statement; this runs instead: "+part.SQL, r.session.charset.Load()))
		}
	}
}

// tellHeld says why the client is waiting. A client that sends COPY data unasked may have filled
// the socket, and then its going shows only when it is written to.
func (r *run) tellHeld(held context.Context, id string, deadline time.Time) {
	text := fmt.Sprintf("request %s is waiting for an operator's approval, until %s", id, deadline.UTC().Format(time.RFC3339))
	r.session.out.send(appendNotice(nil, text, nil))
	uploads := slices.ContainsFunc(r.sources, func(m *message) bool { return first(m.verdict).Is(classify.Upload) })
	for uploads {
		select {
		case <-held.Done():
			return
		case <-time.After(time.Second):
			r.session.out.send(encode(nil, &pgproto3.ParameterStatus{Name: "standard_conforming_strings", Value: "on"}))
		}
	}
}

// arguments gives the values of a Bind or a FunctionCall.
func (r *run) arguments(m *message) codec.Arguments {
	body := r.bytes(m)[codec.HeaderBytes:]
	switch m.kind {
	case codec.MsgBind:
		bind, _ := codec.ParseBind(body)
		return bind.Arguments
	case codec.MsgFunctionCall:
		f := codec.Fields{Rest: body[4:]}
		return f.Arguments()
	default:
		return codec.Arguments{}
	}
}

// params spells a message's values for a card, asking the server for the types of binary ones if it
// may prepare the statement.
func (r *run) params(m *message, mayPrepare bool) []*string {
	arguments, of := r.arguments(m), m.statement
	if of == nil {
		of = new(statement)
	} else if len(arguments.Formats) > 0 && mayPrepare && !r.setsTransaction() {
		for i := range arguments.Count {
			if arguments.Formats.Binary(i) && of.ParamType(i) == 0 {
				r.session.learnTypes(r.session.ctx, of)
				break
			}
		}
	}
	params := make([]*string, arguments.Count)
	for i, text := range arguments.Texts(nil, of, r.session.charset.Load()) {
		if text != nil {
			params[i] = new(string(text))
		}
	}
	return params
}

// reviewGrant finishes the grant unless a portal of its may still be executed.
func (s *session) reviewGrant() {
	if s.grant != nil && (len(s.grant.waiting) == 0 || !s.guard.Open() || s.link.state().failure != "") {
		s.finishGrant()
	}
}

func (s *session) finishGrant() {
	g := s.grant
	if g == nil {
		return
	}
	s.grant = nil
	state := s.link.state()
	outcome := engine.Result{Error: state.failure}
	for _, result := range g.results {
		outcome.Add(engine.Result{Rows: result.rows, Output: result.table})
	}
	switch {
	case outcome.Error != "":
	case state.owed > 0, len(g.waiting) > 0 && g.fetched:
		outcome.Unseen = true
	case len(g.waiting) > 0:
		outcome.Error = "the client did not execute the write"
		for p := range g.waiting {
			// Code that a statement names may have run when it was bound.
			if p.verdict.Kind < classify.Unknown {
				g.permit.Learnt(p.part, 0, engine.RolledBack)
			}
		}
	}
	g.permit.Finish(outcome)
}

// watch has the outcome of a covered statement counted.
func (s *session) watch(g *grant) *result {
	outcome := &result{keep: s.captureRows}
	if len(g.results) > 0 {
		outcome.keep = 0
	}
	g.results = append(g.results, outcome)
	return outcome
}
