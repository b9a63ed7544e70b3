package mysqlwire

import (
	"bytes"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/classify"
	"writegate/mysqlwire/codec"
)

// The protocol marks no end of a batch. Drivers send one as a run of commands without waiting for
// replies, so a batch is the edits that follow each other within batchGap.
const (
	batchGap = 100 * time.Millisecond
	maxBatch = 1000
)

// joins reports whether a request may share a card with its neighbours: it is one edit, which changes
// nothing about how the next is read.
func (r *request) joins() bool {
	const apart = classify.Upload | classify.Commits | classify.Settings | classify.Relexes | classify.Unfenced
	statement := r.statement(0)
	return r.verdict.Kind == classify.Edit && r.verdict.Fault == nil && len(r.verdict.Statements) == 1 &&
		statement.Control == classify.NoControl && !statement.Is(apart) &&
		(r.call.statement == nil || len(r.call.statement.long) == 0)
}

// gather consumes the commands that make a batch with first, and gives the memory claimed for them.
func (s *session) gather(first request) (batch []request, claimed int) {
	batch = []request{first}
	patient := !s.protocol.unattended.Load()
	if !first.joins() || !patient && s.fromClient.Buffered() == 0 || !s.gate.Tx.MayWrite() {
		return batch, 0
	}
	// The first request may be borrowed from the buffer that is about to be filled.
	s.fromClient.Buf = bytes.Clone(s.fromClient.Buf)
	for len(batch) < maxBatch && s.arrives(codec.HeaderSize, patient) {
		size := codec.PayloadSize(s.fromClient.Buf[s.fromClient.Start:])
		if size == 0 || codec.HeaderSize+size > clientBufferSize || !s.arrives(codec.HeaderSize+size, patient) {
			break
		}
		next, ok := s.follower(&first, bytes.Clone(s.fromClient.Buf[s.fromClient.Start+codec.HeaderSize:][:size]))
		if !ok || s.gate.Memory.Take(size) != nil {
			break
		}
		s.fromClient.Take(codec.HeaderSize + size)
		batch, claimed = append(batch, next), claimed+size
	}
	return batch, claimed
}

// follower reads a command as the next of a batch: another text, or the same statement with other values.
func (s *session) follower(first *request, payload []byte) (request, bool) {
	code, body := payload[0], payload[1:]
	switch p := first.call.statement; {
	case p == nil && code == mysql.COM_QUERY:
		next := request{sql: body, env: s.env, verdict: s.gate.Classify(body, s.env)}
		return next, next.joins()
	case p != nil && code == mysql.COM_STMT_EXECUTE:
		if named, _ := s.lookUp(body); named == p {
			c, denial := decodeCall(body, p, nil)
			return request{sql: first.sql, env: first.env, verdict: first.verdict, call: c}, denial == nil
		}
	}
	return request{}, false
}

// arrives reports whether n bytes from the client are buffered, after up to batchGap if patient.
func (s *session) arrives(n int, patient bool) bool {
	if patient && s.fromClient.Buffered() < n {
		s.setReadDeadline(time.Now().Add(batchGap))
		// Any failure but the deadline comes again with the next read.
		_ = s.fromClient.Fill(n)
		s.setReadDeadline(time.Time{})
	}
	return s.fromClient.Buffered() >= n
}

// setReadDeadline leaves alone the deadline by which End wakes the session.
func (s *session) setReadDeadline(deadline time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended == nil {
		_ = s.login.conn.SetReadDeadline(deadline)
	}
}
