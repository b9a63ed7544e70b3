package pgwire

import (
	"time"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/pgwire/codec"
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
	tagged := owed.show != showRows && owed.to != codec.MsgFunctionCall
	if bounded && !uploads {
		r.out.hold()
	}
	if owed.to != codec.MsgFunctionCall {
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
		held = codec.AppendMessage(held, codec.MsgCommandComplete, codec.CString(owed.result.tag))
	}
	return held, nil
}

// relayCopy passes the client's COPY data on, until the client, the server or the lock ends it.
func (r *run) relayCopy() error {
	defer r.link.update(func() { r.link.copying = false })
	for r.link.state().copying {
		if r.mustRollBack() {
			r.endCopy(codec.AppendMessage(nil, codec.MsgCopyFail, codec.CString("writegate: locked")))
			return nil
		}
		if len(r.in.Unread()) < codec.HeaderBytes {
			r.link.flush()
			if _, err := r.fillWithin(copyPoll); err != nil {
				return err
			}
			continue
		}
		kind, size := codec.Header(r.in.Unread())
		switch {
		case size == codec.HeaderBytes && (kind == codec.MsgFlush || kind == codec.MsgSync):
			// The server ignores these during COPY, but would answer one that met its failure.
			r.in.Consume(size)
		case size >= codec.HeaderBytes && (kind == codec.MsgCopyData || kind == codec.MsgCopyDone || kind == codec.MsgCopyFail):
			if err := r.in.Pass(size, r.link.write); err != nil {
				return err
			}
			if kind != codec.MsgCopyData {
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
