package pgwire

import (
	"time"
	"unicode/utf8"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/pgwire/codec"
	"writegate/pgwire/guard"
)

// query runs a Query one statement at a time, or a FunctionCall. The guard's own block stands in
// for the one that the server would have put around several statements.
func (r *run) query(m *message) error {
	index, part := 0, &engine.Part{SQL: string(m.text), Verdict: m.verdict}
	if r.request != nil {
		index = len(r.request.Parts) - 1
		part = &r.request.Parts[index]
	}
	if r.denial != nil && part.Verdict.Fault != nil {
		r.session.failText(r.denial, part.SQL)
		return nil
	}
	if r.permitted == nil && r.denial == nil {
		r.read = &engine.Read{SQL: []byte(part.SQL), Verdict: part.Verdict, Started: time.Now()}
	}
	r.session.out.setBuffering(len(part.Verdict.Statements) > 1)
	// The client's bytes are gone once COPY data has been read over them.
	piece := piece{part: part, index: index, original: r.bytes(m), kind: m.kind}
	for i := range max(1, len(part.Verdict.Statements)) {
		piece.number = i
		if r.read != nil {
			r.session.gate.SetStatement(r.read.SQL, part.Verdict)
		}
		if err := r.piece(&piece); err != nil || !r.session.link.drain() {
			return err
		}
		r.session.rollBack()
	}
	return nil
}

// piece is one statement of a Query.
type piece struct {
	part          *engine.Part
	index, number int
	kind          byte
	original      []byte
	// shift is the number of characters before offset.
	shift, offset int
}

func (r *run) piece(p *piece) error {
	verdict := p.part.Verdict
	statement, by, alone := &plainRead, (*grant)(nil), len(verdict.Statements) <= 1
	if len(verdict.Statements) > 0 {
		statement, by = &verdict.Statements[p.number], r.permitted.covering(p.index, p.number)
	}
	step := guard.Step{Statement: statement, Part: p.index, Number: p.number, Alone: alone, Block: !alone}
	off := r.columnsOff(statement)
	if !r.enter(step, by) {
		return nil
	}
	// The server would skip a Query behind a statement of the guard's that failed.
	if r.session.link.sent != sentSync && (r.session.sync(showErrors) == 0 || !r.session.link.drain()) {
		return nil
	}
	if ok, err := r.executes(step); !ok {
		return err
	}
	message, denial := r.pieceMessage(p, statement)
	if denial != nil {
		r.session.fail(denial)
		return nil
	}

	owed := reply{to: p.kind, show: showResults, shift: p.shift, off: off, result: &result{}}
	owed.adopts = statement.Control == classify.Begin && r.session.guard.Wrapped()
	if by != nil {
		owed.result = r.session.watch(by)
	} else if r.read != nil && r.read.Output == nil {
		owed.result.keep = r.session.captureRows
	}
	// As on the server, the last statement is not complete until it has been committed.
	last := p.number >= len(verdict.Statements)-1 && r.session.guard.Wrapped() && p.kind == codec.MsgQuery
	if last {
		owed.show = showRows
	}
	held, err := r.perform(owed, message, statement, by, p.index, p.number)
	if err != nil {
		return err
	}
	return r.pieceDone(p, statement, owed.result, held, last)
}

func (r *run) pieceDone(p *piece, statement *classify.Statement, outcome *result, held []byte, last bool) error {
	ok := r.session.link.drain()
	r.session.out.send(held)
	if last {
		r.tag = outcome.tag
	}
	if r.read != nil {
		r.read.Rows += outcome.rows
		if r.read.Output == nil {
			r.read.Output = outcome.table
		}
	}
	if ok && statement.Control != classify.NoControl {
		target, _ := p.part.Target(p.number)
		if err := r.leave(statement, outcome.tag, target); err != nil {
			return err
		}
	}
	r.session.guard.Synced()
	if status := r.session.link.takeStatus(); status != 0 {
		r.session.guard.Observe(status, !ok)
	}
	return nil
}

// pieceMessage frames a statement, in the encoding that the statements before it have left.
func (r *run) pieceMessage(p *piece, statement *classify.Statement) ([]byte, *engine.Denial) {
	verdict := p.part.Verdict
	text := r.substitute(statement)
	if text == "" && len(verdict.Statements) <= 1 && !p.part.Edited {
		return p.original, nil
	}
	if text == "" {
		text = verdict.Text(p.part.SQL, p.number)
	}
	if len(verdict.Statements) > 1 {
		p.shift += utf8.RuneCountInString(p.part.SQL[p.offset:statement.Start])
		p.offset = statement.Start
	}
	encoded, denial := encodeSQL(r.session.charset.Load(), text)
	return codec.AppendMessage(nil, codec.MsgQuery, encoded, []byte{0}), denial
}
