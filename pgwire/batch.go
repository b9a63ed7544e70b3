package pgwire

import (
	"errors"
	"os"
	"time"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/pgwire/codec"
)

// How long a batch with a write waits for more of itself, so that it makes one card. After a Flush
// the client may be waiting. Without one it can expect no answer, but must get one in the end.
const (
	lingerAfterFlush = 10 * time.Millisecond
	lingerUnflushed  = time.Second
)

// messageOverhead is what a message counts for beyond its bytes, so that tiny ones are limited too.
const messageOverhead = 128

// batch is the messages that a client sent together: up to a Sync or a Query, or all that has
// arrived by a Flush. Its bytes lie in the reader's buffer.
type batch struct {
	messages []message
	size     int
	binds    int
	last     byte
	end      batchEnd
	route    route
	// flushed says that it has a Flush.
	flushed bool
	// fetches says that it has a FETCH or a MOVE.
	fetches bool

	// denial refuses the whole batch. oversize is the size of the unread message that caused it.
	denial   *engine.Denial
	oversize int

	// reserved is what the batch has taken of the session's memory.
	reserved int
}

// batchEnd says whether more messages may join a batch.
type batchEnd uint8

const (
	batchOpen batchEnd = iota
	// batchCut takes no more messages, though no ReadyForQuery will answer its last.
	batchCut
	// batchEnded has a last message that is answered by ReadyForQuery.
	batchEnded
)

// route is how a batch reaches the server. It is the greatest that any of its messages needs.
type route uint8

const (
	// routeForward sends the client's bytes as they came, if the guard needs nothing either.
	routeForward route = iota
	// routeStep has the session send the messages one by one.
	routeStep
	// routeAsk has the gate decide first, and then steps.
	routeAsk
)

func (b *batch) ended() bool { return b.end == batchEnded }

func (b *batch) cut() { b.end = max(b.end, batchCut) }

func (b *batch) need(r route) { b.route = max(b.route, r) }

// setLast notes the type of the newest message, which may end the batch.
func (b *batch) setLast(kind byte) {
	b.last = kind
	if codec.EndsRequest(kind) {
		b.end = batchEnded
	}
}

// message is a client's message, with the names in it resolved.
type message struct {
	kind       byte
	start, end int
	// verdict is that of what a Query, FunctionCall, Parse, Bind or Execute runs or prepares.
	verdict *classify.Verdict
	// text is the SQL of a Query, or what stands for a FunctionCall, in UTF-8.
	text      []byte
	statement *statement
	portal    *portal
	change    change
	// unknown marks a Bind of a statement that the session has not prepared.
	unknown bool
	// stale marks an Execute whose portal may since have been replaced behind the proxy's back.
	stale bool
	// answer is set for a Query or a Bind that calls one of the proxy's own functions.
	answer *callAnswer
}

// reply is what the server owes for a message that is forwarded as a read.
func (m *message) reply(now time.Time) reply {
	r := reply{to: m.kind, change: m.change, statement: m.statement, text: m.text, started: now}
	if m.verdict != nil && (m.verdict.Kind == classify.Read || first(m.verdict).Control == classify.Cancel) {
		r.verdict = m.verdict
	}
	if m.portal != nil {
		r.bind = m.portal.bind
	}
	return r
}

func (m *message) abandon() {
	if m.change != nil {
		m.change.resolve(false)
	}
}

func (b *batch) reset() {
	messages := b.messages
	clear(messages)
	if cap(messages) > 64 {
		messages = nil
	}
	*b = batch{messages: messages[:0]}
}

func (b *batch) refuse(denial *engine.Denial, kind byte, unread int) {
	b.denial, b.oversize = denial, unread
	b.setLast(kind)
	b.cut()
	b.need(routeStep)
}

// gather reads the next batch.
func (s *session) gather(b *batch) error {
	for b.end == batchOpen {
		data := s.in.Unread()[b.size:]
		if len(data) >= codec.HeaderBytes {
			if took, err := s.take(b, data); err != nil {
				return err
			} else if took {
				continue
			}
		}
		if err := s.await(b, len(data) > 0); err != nil {
			return err
		}
	}
	if b.last == codec.MsgSync {
		s.epoch++
	}
	if b.ended() && s.encoding == encodingChanging {
		s.encoding = encodingChanged
	}
	return nil
}

// take deals with the message that data starts with, and reports false if it needs more of it.
func (s *session) take(b *batch, data []byte) (bool, error) {
	kind, size := codec.Header(data)
	if size < codec.HeaderBytes {
		return false, engine.Deny(engine.BadProtocol, "a message has an impossible length")
	}
	switch kind {
	case codec.MsgQuery, codec.MsgParse, codec.MsgBind, codec.MsgDescribe, codec.MsgExecute, codec.MsgClose, codec.MsgSync, codec.MsgFlush, codec.MsgFunctionCall:
	case codec.MsgCopyData, codec.MsgCopyDone, codec.MsgCopyFail, codec.MsgTerminate:
		switch {
		case b.size > 0:
			b.cut()
			return true, nil
		case kind == codec.MsgTerminate:
			s.link.drain()
			return false, errClientLeft
		default:
			// What is left of a COPY that failed. The server ignores it too.
			s.link.flush()
			return true, s.unlocked(func() error { return s.in.Discard(size) })
		}
	default:
		return false, engine.Deny(engine.BadProtocol, "message type %q is not valid here", kind)
	}

	weight := b.size + messageOverhead*len(b.messages)
	arrived := weight + min(size, len(data))
	switch {
	case b.size > 0 && b.route != routeAsk && weight+size > engine.SmallRequestBytes:
		b.cut()
		return true, nil
	case weight+size > engine.MaxRequestBytes:
		b.refuse(engine.ErrTooLarge, kind, size)
		return true, nil
	case arrived >= engine.SmallRequestBytes && arrived > b.reserved:
		more := min(2*arrived, engine.MaxRequestBytes) - b.reserved
		if denial := s.gate.Memory.Take(more); denial != nil {
			b.refuse(denial, kind, size)
			return true, nil
		}
		b.reserved += more
	}
	if len(data) < size {
		return false, nil
	}

	b.messages = append(b.messages, message{kind: kind, start: b.size, end: b.size + size})
	b.size += size
	b.setLast(kind)
	b.flushed = b.flushed || kind == codec.MsgFlush
	if denial := s.resolve(b, &b.messages[len(b.messages)-1], data[codec.HeaderBytes:size]); denial != nil {
		b.refuse(denial, kind, 0)
	}
	return true, nil
}

// await reads more, or cuts the batch where the client may be waiting for its answers.
func (s *session) await(b *batch, midMessage bool) error {
	if b.flushed && b.route != routeAsk {
		b.cut()
		return nil
	}
	s.link.flush()
	if b.size == 0 && !midMessage {
		s.in.Shrink()
	}
	if b.route == routeAsk && !midMessage {
		linger := lingerUnflushed
		if b.last == codec.MsgFlush {
			linger = lingerAfterFlush
		}
		arrived, err := s.fillWithin(linger)
		if !arrived {
			b.cut()
		}
		return err
	}
	return s.unlocked(s.in.Fill)
}

// fillWithin reads from the client, and reports false if nothing came in time.
func (s *session) fillWithin(limit time.Duration) (bool, error) {
	_ = s.in.Conn.SetReadDeadline(time.Now().Add(limit))
	err := s.in.Fill()
	_ = s.in.Conn.SetReadDeadline(time.Time{})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return false, nil
	}
	return true, err
}

// unlocked gives up the turn while it waits for the client.
func (s *session) unlocked(wait func() error) error {
	s.turn.Unlock()
	defer s.turn.Lock()
	return wait()
}
