package pgwire

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"writegate/internal/engine"
	"writegate/pgwire/codec"
	"writegate/pgwire/guard"
)

// maxInspectedBytes is how much of a message the pump gathers before it decides. The rest streams.
const maxInspectedBytes = codec.LargeBufferBytes + 64

var errUnasked = errors.New("the database sent a message that nothing asked for")

// pump carries the server's messages to the client. Rows pass as they lie in the read buffer, and
// are counted but not decoded.
type pump struct {
	session *session
	in      codec.Reader
	// current is the reply being answered, and outcome what has been seen of it.
	current *reply
	outcome result
	rows    int64
	columns []column
	// left is how much of a message is still to come, and hidden whether the client is denied it.
	left   int
	hidden bool
	locked bool
	// resting says that nothing was owed when the last reply ended.
	resting bool

	read   engine.Read
	params [][]byte
}

// run pumps until either side fails.
func (p *pump) run() error {
	for {
		if err := p.in.Fill(); err != nil {
			return err
		}
		p.lock()
		if err := p.relay(); err != nil {
			return err
		}
		if p.left == 0 {
			p.unlock()
		}
		if p.resting {
			p.in.Shrink()
			p.resting = false
		}
	}
}

// lock takes the way to the client, unless the pump has it already, being part way through a message.
func (p *pump) lock() {
	if !p.locked {
		p.session.out.mu.Lock()
		p.locked = true
	}
}

func (p *pump) unlock() {
	p.locked = false
	p.session.out.mu.Unlock()
}

// relay passes on what the buffer holds, in one write.
func (p *pump) relay() error {
	data := p.in.Unread()
	at := min(p.left, len(data)) // data[from:at] is the client's and not yet written
	from := 0
	p.left -= at
	if p.hidden {
		from = at
	}
	for len(data)-at >= codec.HeaderBytes {
		kind, size := codec.Header(data[at:])
		if size < codec.HeaderBytes {
			return errUnasked
		}
		have := min(size, len(data)-at)
		var instead []byte
		if r := p.current; (kind == codec.MsgDataRow || kind == codec.MsgCopyData) && r != nil && p.outcome.keep == 0 && r.off == nil {
			p.rows++
			p.hidden = r.show >= showNotices
		} else {
			if have < min(size, maxInspectedBytes) || have < size && size < p.outcome.room {
				break
			}
			var err error
			p.hidden, instead, err = p.inspect(data[at:at+have], have == size)
			if err != nil {
				p.session.out.add(data[from:at])
				return err
			}
			if isUrgent(kind) && (!p.hidden || instead != nil) {
				p.session.out.hurry()
			}
		}
		if p.hidden {
			p.session.out.add(data[from:at])
			p.session.out.add(instead)
			from = at + have
		}
		at += have
		p.left = size - have
	}
	p.in.Consume(at)
	return p.session.out.flush(data[from:at])
}

// inspect follows one message, and says whether to hide it and what to send instead.
func (p *pump) inspect(message []byte, whole bool) (hide bool, instead []byte, err error) {
	kind, body := message[0], message[codec.HeaderBytes:]
	switch kind {
	case codec.MsgParameterStatus:
		hide, err = p.reported(body)
		if hide || err != nil {
			return true, nil, err
		}
		return p.overtake(message, whole), nil, nil
	case codec.MsgNotification:
		return p.overtake(message, whole), nil, nil
	}
	if p.current == nil && !p.begin() {
		if kind != codec.MsgNotice && kind != codec.MsgError {
			return false, nil, errUnasked
		}
		return false, nil, nil
	}
	r := p.current
	hide = r.show >= showNotices
	switch kind {
	case codec.MsgError:
		return p.failed(message, whole)
	case codec.MsgNotice:
		hide = r.show > showNotices || r.adopts && string(reportField(body, 'C')) == codeActiveTransaction
		if !hide && p.rows == 0 { // the client must see it while the statement still runs, or waits
			hide = p.overtake(message, whole)
		}
	case codec.MsgParameterDescription:
		if f := (codec.Fields{Rest: body}); r.statement != nil {
			r.statement.types = f.OIDs()
		}
	case codec.MsgRowDescription:
		p.described(body)
		if r.to == codec.MsgDescribe {
			p.end(true, 0)
		}
	case codec.MsgDataRow:
		if r.off != nil && whole {
			hide, instead = true, turnOff(message, r.off)
			body = instead[codec.HeaderBytes:]
		}
		p.rows++
		if p.outcome.room > 0 {
			if p.outcome.room -= len(message); p.outcome.room <= 0 || !whole {
				p.outcome.room, p.outcome.keep = -1, 0
			}
		}
		p.capture(body)
	case codec.MsgCopyInResponse:
		p.session.link.update(func() { p.session.link.copying = true })
	case codec.MsgCommandComplete, codec.MsgEmptyQuery, codec.MsgPortalSuspended:
		hide = hide || r.show == showRows && kind == codec.MsgCommandComplete
		p.completed(bytes.TrimSuffix(body, []byte{0}))
		if r.to == codec.MsgExecute {
			p.end(true, 0)
		}
	case codec.MsgParseComplete, codec.MsgBindComplete, codec.MsgCloseComplete, codec.MsgNoData:
		if kind == codec.MsgParseComplete && r.statement != nil {
			r.statement.parsed.Store(true)
		}
		p.end(true, 0)
	case codec.MsgReady:
		if len(body) != 1 || !codec.EndsRequest(r.to) {
			return false, nil, errUnasked
		}
		hide = r.show != showAll
		p.end(true, guard.Status(body[0]))
	}
	return hide, instead, nil
}

// overtake sends a message that is no part of a result ahead of held results, which may be thrown away.
func (p *pump) overtake(message []byte, whole bool) bool {
	if !p.session.out.holding || !whole {
		return false
	}
	p.session.out.queued = append(p.session.out.queued, message...)
	p.session.out.hurry()
	return true
}

// reported follows a ParameterStatus, and says whether the client must not see it.
func (p *pump) reported(body []byte) (hide bool, err error) {
	f := codec.Fields{Rest: body}
	name, value := string(f.CString()), string(f.CString())
	if name == "in_hot_standby" {
		p.session.standby.Store(value == "on")
	}
	if name == readOnlyDefault {
		p.session.defaultOff.Store(value != "on")
		return true, nil
	}
	if err := p.session.follow(name, value); err != nil {
		return true, engine.Deny(engine.Unsupported, "%v; the session has ended, so connect again", err)
	}
	return false, nil
}

func (p *pump) begin() bool {
	r := p.session.link.front()
	if r == nil {
		return false
	}
	p.current, p.outcome, p.rows = r, result{}, 0
	if r.result != nil {
		p.outcome.keep, p.outcome.room = r.result.keep, r.result.room
	} else if r.verdict != nil {
		p.outcome.keep = p.session.captureRows
	}
	return true
}

// completed counts a statement's rows: those that its tag names, or else those that it sent.
func (p *pump) completed(tag []byte) {
	if last := tag[bytes.LastIndexByte(tag, ' ')+1:]; len(last) > 0 && last[0] <= '9' {
		p.rows, _ = strconv.ParseInt(string(last), 10, 64)
	}
	p.outcome.rows, p.rows = p.outcome.rows+p.rows, 0
	if p.current.result != nil {
		p.outcome.tag = string(tag)
	}
}

func (p *pump) failed(message []byte, whole bool) (hide bool, instead []byte, err error) {
	r, body := p.current, message[codec.HeaderBytes:]
	if severity := string(reportField(body, 'V')); severity == "FATAL" || severity == "PANIC" {
		p.session.out.holding = false
		return false, nil, nil
	}
	denial := r.denial
	if denial == nil && r.show != showNothing {
		denial = p.session.gate.Revoked()
	}
	charset := p.session.charset.Load()
	if denial == nil && r.deferred != nil {
		denial = r.deferred.Explain(string(reportField(body, 'M')))
	}
	p.outcome.unrun = whole && reportField(body, 'P') != nil && reportField(body, 'W') == nil
	p.session.link.update(func() {
		if denial == nil && string(reportField(body, 'C')) == codeCancelled {
			denial = p.session.link.cancelCause
		}
		p.outcome.code = string(reportField(body, 'C'))
		if denial != nil {
			p.outcome.err, p.outcome.denial = denial.Error(), denial
		} else {
			p.outcome.err = fmt.Sprintf("%s (SQLSTATE %s)", charset.Decode(reportField(body, 'M')), p.outcome.code)
		}
		if r.show != showNothing && p.session.link.failure == "" {
			p.session.link.failure = p.outcome.err
		}
	})
	switch {
	case r.show == showNothing:
		hide = true
	case r.explains && whole:
		hide, instead = true, explained(message, denial, charset)
	case denial != nil:
		hide, instead = true, appendDenial(nil, "ERROR", denial, charset)
	case r.shift > 0 && whole:
		hide, instead = true, shiftPosition(message, r.shift)
	}
	if !codec.EndsRequest(r.to) {
		p.end(false, 0)
	}
	return hide, instead, nil
}

// end finishes the current reply.
func (p *pump) end(ok bool, status guard.Status) {
	r := p.current
	if r.result != nil && (!ok || r.to == codec.MsgExecute || codec.EndsRequest(r.to)) {
		*r.result = p.outcome
	}
	if r.verdict != nil && (!ok || r.to != codec.MsgParse && r.to != codec.MsgBind) {
		p.record(r, false)
	}
	p.current, p.outcome.keep, p.outcome.room = nil, 0, 0
	p.resting = p.session.link.answered(ok, status)
}

// record logs a read.
func (p *pump) record(r *reply, unseen bool) {
	p.read = engine.Read{SQL: r.text, Verdict: r.verdict, Started: r.started, Result: engine.Result{
		Rows: p.outcome.rows, Error: p.outcome.err, Output: p.outcome.table, Unseen: unseen,
	}}
	if r.statement != nil {
		p.read.SQL = r.statement.sql
	}
	if b, ok := codec.ParseBind(r.bind); ok && b.Count > 0 {
		p.params = b.Texts(p.params[:0], r.statement, p.session.charset.Load())
		p.read.Params = p.params
	}
	p.session.gate.Record(&p.read)
	p.read = engine.Read{}
	clear(p.params)
	if cap(p.params) > 64 {
		p.params = nil
	}
}

// abandon logs the reads that will never be answered, once the link is closed.
func (p *pump) abandon() {
	p.outcome = result{}
	for r := p.session.link.front(); r != nil; r = r.next {
		if r.verdict != nil && r.to != codec.MsgParse && r.to != codec.MsgBind {
			p.record(r, true)
		}
	}
}
