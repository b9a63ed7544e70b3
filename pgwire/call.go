package pgwire

import (
	"fmt"
	"strings"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/pgwire/codec"
	"writegate/pgwire/guard"
)

// callAnswer is what the gate said to a call of one of the proxy's own functions.
type callAnswer struct {
	values []string
	denial *engine.Denial
}

var errAborted = engine.Deny(engine.Aborted, "current transaction is aborted, commands ignored until end of transaction block")

// answerCalls has the gate answer the batch's calls before any of it is sent, since it may borrow the session.
func (r *run) answerCalls() {
	for i := range r.batch.messages {
		m := &r.batch.messages[i]
		if m.kind != codec.MsgQuery && m.kind != codec.MsgBind || m.verdict == nil || first(m.verdict).Call == nil {
			continue
		}
		m.answer = &callAnswer{denial: errAborted}
		if !r.session.guard.Clear() || r.session.guard.Status() == guard.Failed {
			continue
		}
		database := preview{r, make(chan struct{}, 1)}
		r.sources = []*message{m}
		request := &engine.Request{
			Parts: []engine.Part{{Params: r.textParams(m)}}, Env: r.session.env, Database: database,
			Transaction: r.session.guard.Transaction(), ReadOnlySession: r.session.guard.ReadOnlySession(),
		}
		m.answer.values, m.answer.denial = r.session.gate.Call(r.session.ctx, first(m.verdict).Call, request)
		if m.answer.denial == nil {
			database.finish()
		} else {
			r.session.unlessStalled(m.answer.denial, database.finish)
		}
	}
}

// textParams gives a message's values in UTF-8. The binary form of a text is the text.
func (r *run) textParams(m *message) (params []*string) {
	arguments := r.arguments(m)
	arguments.Formats = nil
	for _, text := range arguments.Texts(nil, new(statement), r.session.charset.Load()) {
		var param *string
		if text != nil {
			param = new(string(text))
		}
		params = append(params, param)
	}
	return params
}

// denied fails a message whose call the gate refused.
func (r *run) denied(m *message) bool {
	if m.answer == nil || m.answer.denial == nil {
		return false
	}
	m.abandon()
	r.session.fail(m.answer.denial)
	return true
}

// callQuery selects the answer to the call in the message that is being sent. It takes the client's
// parameters, and has empty values while it is only being prepared.
func (r *run) callQuery(call *classify.Call) string {
	columns := call.Function.Columns()
	values := make([]string, len(columns))
	if r.answer != nil {
		charset := r.session.charset.Load()
		for i, value := range r.answer.values {
			// An operator's reason may have a character that the client's encoding lacks.
			values[i] = strings.Map(func(c rune) rune {
				if _, denial := encodeSQL(charset, string(c)); denial != nil || c == 0 {
					return '?'
				}
				return c
			}, value)
		}
	}
	query := statusQuery(columns, values) + " WHERE true"
	for n := range call.Params {
		query += fmt.Sprintf(" OR $%d::pg_catalog.text IS NULL", n+1)
	}
	return query
}
