package pgwire

import (
	"time"

	"writegate/classify"
	"writegate/internal/engine"
)

// copyPoll is how often a COPY whose client is silent looks at the server and the lock.
const copyPoll = 50 * time.Millisecond

// perform sends the message that runs a statement, relays its COPY data, and holds a covered one to
// its bound. It gives what was kept from the client meanwhile and is now due.
func (r *run) perform(owed reply, message []byte, statement *classify.Statement, by *grant, part, number int) ([]byte, error) {
	bounded := by != nil && by.permit.Bounded()
	// Text that the grammar does not know may be a COPY too.
	uploads := by != nil && (statement.Is(classify.Upload) || by.request.Parts[part].Verdict.Unparsed)
	if !bounded && !uploads {
		r.link.send(owed, message)
		return nil, nil
	}
	if !r.link.drain() {
		return nil, nil
	}
	tagged := owed.show != showRows && owed.to != msgFunctionCall
	if bounded && !uploads {
		r.out.hold()
	}
	if owed.to != msgFunctionCall {
		owed.show = showRows
	}
	r.link.send(owed, message)
	for r.link.drain(); r.link.state().copying; r.link.drain() {
		if err := r.relayCopy(); err != nil {
			return nil, err
		}
	}
	held := r.out.release()
	if r.link.state().closed {
		return nil, nil
	}
	if !r.link.drain() {
		r.out.send(held)
		return nil, nil
	}
	if denial := by.permit.Wrote(part, number, owed.result.rows); denial != nil {
		r.fail(denial)
		return nil, nil
	}
	if tagged && owed.result.tag != "" {
		held = appendMessage(held, msgCommandComplete, cstring(owed.result.tag))
	}
	return held, nil
}

// relayCopy passes the client's COPY data on, until the client, the server or the lock ends it.
func (r *run) relayCopy() error {
	defer r.link.update(func() { r.link.copying = false })
	for r.link.state().copying {
		if r.mustRollBack() {
			r.endCopy(appendMessage(nil, msgCopyFail, cstring("writegate: locked")))
			return nil
		}
		if len(r.in.unread()) < headerBytes {
			r.link.flush()
			if _, err := r.fillWithin(copyPoll); err != nil {
				return err
			}
			continue
		}
		kind, size := header(r.in.unread())
		switch {
		case size == headerBytes && (kind == msgFlush || kind == msgSync):
			// The server ignores these during COPY, but would answer one that met its failure.
			r.in.consume(size)
		case size >= headerBytes && (kind == msgCopyData || kind == msgCopyDone || kind == msgCopyFail):
			if err := r.in.pass(size, r.link.write); err != nil {
				return err
			}
			if kind != msgCopyData {
				r.endCopy(nil)
				return nil
			}
		default:
			return engine.Deny(engine.BadProtocol, "message type %q is not valid during COPY", kind)
		}
	}
	return nil
}

func (r *run) endCopy(last []byte) {
	r.link.write(last)
	r.link.unflushed = r.link.unsynced
}
