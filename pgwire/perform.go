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
	if statement.Verb == "SET CONSTRAINTS" {
		return r.setConstraints(owed, message), nil
	}
	if statement.Control == classify.Commit && r.session.atCommit != nil {
		owed.deferred = r.session.atCommit
		r.session.link.send(owed, message)
		r.session.closeCheck()
		return nil, nil
	}
	bounded := by != nil && by.permit.Bounded()
	// Text that the grammar does not know may be a COPY too.
	uploads := by != nil && (statement.Is(classify.Upload) || by.request.Parts[part].Verdict.Unparsed)
	if !bounded && !uploads {
		r.session.link.send(owed, message)
		return nil, nil
	}
	if !r.session.link.drain() {
		return nil, nil
	}
	session := lent{r, by, part}
	if bounded {
		if denial := by.permit.Before(part, number, session); denial != nil {
			r.session.fail(denial)
			return nil, nil
		}
	}
	tagged := owed.show != showRows && owed.to != codec.MsgFunctionCall
	if bounded && !uploads {
		r.session.out.hold(r.session.gate.Memory)
	}
	if owed.to != codec.MsgFunctionCall {
		owed.show = showRows
	}
	r.session.link.send(owed, message)
	for r.session.link.drain(); r.session.link.state().copying; r.session.link.drain() {
		if err := r.relayCopy(); err != nil {
			return nil, err
		}
	}
	held := r.session.out.release()
	if r.session.link.state().closed {
		return nil, nil
	}
	if !r.session.link.drain() {
		r.session.out.send(held)
		return nil, nil
	}
	if denial := by.permit.Wrote(part, number, engine.Reply{Rows: owed.result.rows}, session); denial != nil {
		r.session.fail(denial)
		return nil, nil
	}
	if tagged && owed.result.tag != "" {
		held = codec.AppendMessage(held, codec.MsgCommandComplete, codec.CString(owed.result.tag))
	}
	return held, nil
}

// relayCopy passes the client's COPY data on, until the client, the server or the lock ends it.
func (r *run) relayCopy() error {
	defer r.session.link.update(func() { r.session.link.copying = false })
	for r.session.link.state().copying {
		if r.session.mustRollBack() {
			r.endCopy(codec.AppendMessage(nil, codec.MsgCopyFail, codec.CString("writegate: locked")))
			return nil
		}
		if len(r.session.in.Unread()) < codec.HeaderBytes {
			r.session.link.flush()
			if _, err := r.session.fillWithin(copyPoll); err != nil {
				return err
			}
			continue
		}
		kind, size := codec.Header(r.session.in.Unread())
		switch {
		case size == codec.HeaderBytes && (kind == codec.MsgFlush || kind == codec.MsgSync):
			// The server ignores these during COPY, but would answer one that met its failure.
			r.session.in.Consume(size)
		case size >= codec.HeaderBytes && (kind == codec.MsgCopyData || kind == codec.MsgCopyDone || kind == codec.MsgCopyFail):
			if err := r.session.in.Pass(size, r.session.link.write); err != nil {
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
	r.session.link.write(last)
	if r.session.link.sent == sentFlush {
		r.session.link.sent = sentUnflushed
	}
}
