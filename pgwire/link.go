package pgwire

import (
	"net"
	"sync"
	"time"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/pgwire/codec"
	"writegate/pgwire/guard"
)

// showing is what the client sees of a reply.
type showing uint8

const (
	showAll     showing = iota
	showResults         // all but ReadyForQuery, which the session sends itself
	showRows            // nor the command tag, until the session knows that it stands
	showNotices         // only notices and an error, which come of the client's work when it is committed
	showErrors          // only an error, since it stands in the way of the client's own message
	showNothing
)

// reply is an answer that the server owes.
type reply struct {
	// to is the type of the message that it answers.
	to   byte
	show showing
	// change is resolved by the answer.
	change change
	// statement is the one being parsed, described or run.
	statement *statement
	// result, if not nil, receives the outcome.
	result *result
	// denial replaces the server's error.
	denial *engine.Denial
	// deferred, if not nil, explains the failure of the check inside a COMMIT.
	deferred engine.Deferred
	// explains says that the server's error is about the denied text, and is passed on.
	explains bool
	// shift is added to an error's position.
	shift int
	// adopts marks a BEGIN inside the guard's own block, which the server warns of.
	adopts bool
	// off are the columns in which a read-only setting is to be shown as off.
	off []int

	// verdict, if not nil, has the answer logged as a read: always for a Query or an Execute, and
	// for a Parse or a Bind if it fails. text is a Query's SQL, which the link copies.
	verdict *classify.Verdict
	text    []byte
	bind    []byte
	started time.Time

	next *reply
}

// result is the outcome of one reply. It may be read once the link has drained.
type result struct {
	tag  string
	rows int64
	// err is an error's text, and code the server's SQLSTATE for it.
	err, code string
	// unrun says that the error points into the text that was sent, and comes from no code that it ran.
	unrun bool
	// keep is how many rows to gather in table.
	keep  int
	table *engine.Table
	// room, if positive, is how many more bytes of rows to gather, each row whole. It is negative once
	// a row has been left out.
	room int
	// denial is what stood in for the server's error, if anything did.
	denial *engine.Denial
}

// sentState is what the server needs before it has answered all that it was sent.
type sentState uint8

const (
	// sentSync needs nothing: a ReadyForQuery follows the last message.
	sentSync sentState = iota
	// sentFlush will be answered, but with no ReadyForQuery.
	sentFlush
	// sentUnflushed has answers that the server keeps until a Flush or a Sync.
	sentUnflushed
)

// link is the way to the database, and the queue of replies owed on it. The session's goroutine
// sends, and the pump takes replies off the queue.
type link struct {
	conn net.Conn
	gate *engine.Session
	// out is what has been sent and not yet written.
	out  []byte
	sent sentState

	mu         sync.Mutex
	changed    sync.Cond
	head, tail *reply
	owed       int
	free       *reply
	spare      int
	// skipping says that the server has failed and ignores everything up to a Sync not yet sent.
	skipping bool
	// failure is the error that the client has been given since its last ReadyForQuery.
	failure string
	// status is that of the last ReadyForQuery, and is 0 once it has been taken.
	status guard.Status
	// driven says that the session is stepping through a request, and marks phases itself.
	driven  bool
	copying bool
	closed  bool
	// committed says that the request being stepped through has committed, and is not yet fully answered.
	committed bool
	// cancelCause replaces the error of a statement that the gate cancelled.
	cancelCause *engine.Denial
}

// maxSpareReplies bounds the replies kept for reuse.
const maxSpareReplies = 8

// expect queues the reply to a message. It must come before the message is written.
func (l *link) expect(r *reply) {
	l.mu.Lock()
	l.expectLocked(r)
	l.mu.Unlock()
}

func (l *link) expectLocked(r *reply) {
	l.sent = sentUnflushed
	if codec.EndsRequest(r.to) {
		l.sent = sentSync
	}
	if r.to == codec.MsgSync {
		l.skipping = false
	}
	if l.skipping || l.closed {
		if r.change != nil {
			r.change.resolve(false)
		}
		return
	}
	node := l.free
	if node == nil {
		node = new(reply)
	} else {
		l.free, l.spare = node.next, l.spare-1
	}
	text := append(node.text, r.text...)
	*node = *r
	node.text = text
	l.owed++
	if l.head == nil {
		l.head = node
		l.announce()
		if !l.driven {
			l.gate.SetPhase(engine.Running)
		}
	} else {
		l.tail.next = node
	}
	l.tail = node
}

// send queues a message and its reply.
func (l *link) send(r reply, message []byte) {
	l.expect(&r)
	l.write(message)
}

// write queues bytes for the server.
func (l *link) write(b []byte) {
	if len(l.out)+len(b) <= codec.SmallBufferBytes {
		l.out = append(l.out, b...)
		return
	}
	l.flush()
	l.writeNow(b)
}

func (l *link) flush() {
	if len(l.out) > 0 {
		l.writeNow(l.out)
		l.out = l.out[:0]
	}
}

// writeNow leaves a failure to the pump, which reads the server's last words and then the close.
func (l *link) writeNow(b []byte) { _, _ = l.conn.Write(b) }

// drain waits until nothing is owed, or the server wants COPY data. It reports whether the
// client's request is free of errors.
func (l *link) drain() bool {
	if l.sent == sentUnflushed {
		if l.busy() {
			l.out = codec.AppendMessage(l.out, codec.MsgFlush)
		}
		l.sent = sentFlush
	}
	l.flush()
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.head != nil && !l.copying && !l.closed {
		l.changed.Wait()
	}
	return l.failure == "" && !l.closed
}

// linkState is a consistent view of a link.
type linkState struct {
	owed                      int
	skipping, copying, closed bool
	failure                   string
}

func (l *link) state() linkState {
	l.mu.Lock()
	defer l.mu.Unlock()
	return linkState{l.owed, l.skipping, l.copying, l.closed, l.failure}
}

func (l *link) busy() bool { return l.state().owed > 0 }

// takeStatus gives the status of a ReadyForQuery that has come since the last call, or 0.
func (l *link) takeStatus() (status guard.Status) {
	l.update(func() { status, l.status = l.status, 0 })
	return status
}

func (l *link) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	l.changed.Broadcast()
}

// front gives the reply that the server is answering, or nil.
func (l *link) front() *reply {
	l.mu.Lock()
	r := l.head
	l.mu.Unlock()
	return r
}

// answered takes the front reply off the queue. status is its ReadyForQuery's, or 0. It reports
// whether nothing more is owed.
func (l *link) answered(ok bool, status guard.Status) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if status != 0 {
		l.status, l.cancelCause = status, nil
		if l.head.show == showAll {
			l.failure = ""
		}
	}
	// A statement's Parse, Bind and Execute share one clock.
	ran := l.head.to == codec.MsgExecute || l.head.verdict == nil || codec.EndsRequest(l.head.to)
	l.pop(ok)
	if !ok && status == 0 {
		for l.head != nil && l.head.to != codec.MsgSync {
			l.pop(false)
		}
		l.skipping = l.head == nil
	}
	if ran && l.head != nil {
		l.announce()
	}
	switch {
	case l.driven:
	case l.head != nil && status != 0:
		l.gate.SetPhase(engine.Running)
	case l.head == nil:
		l.gate.SetPhase(restingPhase(status))
	}
	if l.head == nil {
		l.changed.Broadcast()
	}
	return l.head == nil
}

// announce tells the gate of the read that the server starts on with the front reply, if there is one.
func (l *link) announce() {
	switch r := l.head; {
	case r.verdict == nil:
	case r.statement != nil:
		l.gate.SetStatement(r.statement.sql, r.verdict)
	default:
		l.gate.SetStatement(r.text, r.verdict)
	}
}

func restingPhase(status guard.Status) engine.Phase {
	if status == guard.Idle {
		return engine.Idle
	}
	return engine.IdleInTransaction
}

func (l *link) pop(ok bool) {
	r := l.head
	l.head, l.owed, l.copying = r.next, l.owed-1, false
	if r.change != nil {
		r.change.resolve(ok)
	}
	if l.spare < maxSpareReplies {
		text := r.text[:0]
		if cap(text) > codec.SmallBufferBytes/4 {
			text = nil
		}
		*r = reply{text: text, next: l.free}
		l.free, l.spare = r, l.spare+1
	}
}
