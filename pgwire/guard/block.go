package guard

import (
	"writegate/classify"
	"writegate/internal/engine"
)

// The guard's own block stands in for the transaction that the server would have put around a
// request. The server allows some statements only in a block that the client has opened.

// Executes is asked before a step's statement is executed. If the server would have refused it for
// want of a block, or as a READ WRITE that comes too late, Executes has the server do so now, and reports false.
func (g *Guard) Executes(step Step) bool {
	g.widening = g.undoesReadOnly(step.Statement)
	if g.widening {
		g.link.Send(readWrite, "SET TRANSACTION READ ONLY")
		return g.link.Wait()
	}
	refused := needingBlock(step)
	if !g.Wrapped() || refused == "" {
		return true
	}
	g.link.Send("ROLLBACK", refused)
	g.link.Wait()
	return false
}

// undoesReadOnly reports whether a statement asks for READ WRITE in a read-only block, now that the lock
// allows it. The server sees such a statement only in its guarded form, which always succeeds.
func (g *Guard) undoesReadOnly(statement *classify.Statement) bool {
	return statement.Control != classify.SetSession && statement.Access == classify.ReadWrite &&
		g.status == InBlock && (!g.Wrapped() || g.Open()) && !g.Writable() && g.tx.MayWrite()
}

// widen carries out the READ WRITE whose guarded form has just succeeded. The server has allowed it, so the
// transaction has no snapshot and no savepoint, and is as good as new.
func (g *Guard) widen() {
	g.link.Send(readWrite)
	if !g.Open() {
		g.begin()
	}
	g.client, g.widening = unchanged, false
}

// needingBlock gives a statement that fails outside a block as the step's does, or nothing.
func needingBlock(step Step) string {
	switch statement := step.Statement; {
	case statement.Is(classify.Chain):
		return statement.Verb + " AND CHAIN"
	case statement.Control == classify.Savepoint:
		return "SAVEPOINT " + fenceName
	case statement.Control == classify.Release:
		return "RELEASE " + fenceName
	case statement.Control == classify.RollbackTo:
		return "ROLLBACK TO " + fenceName
	case statement.Verb == "LOCK TABLE" && step.Alone:
		return "LOCK TABLE " + fenceName
	default:
		return ""
	}
}

// Failed notes that the request has failed, and that the client has yet to send its Sync.
func (g *Guard) Failed() {
	switch {
	case !g.state().HasWritten() || g.Loose():
	case g.committing():
		g.tx.Observe(engine.TxEvent{Kind: engine.UndoTx})
	default:
		g.tx.Observe(engine.TxEvent{Kind: engine.FailTx})
	}
}

// abort follows a block into its failure. An error undoes all since the client's last savepoint, and
// frees the locks of that work at once. One inside the fence has so far undone only the fence.
func (g *Guard) abort() {
	if g.state().HasWritten() {
		if g.fence != fenceDown && !g.Wrapped() {
			// The second RELEASE fails, one level further out.
			g.link.Try("ROLLBACK TO "+fenceName, "RELEASE "+fenceName, "RELEASE "+fenceName)
		}
		g.tx.Observe(engine.TxEvent{Kind: engine.FailTx})
	}
	// The client's way out of a failure leaves the fence behind.
	g.fence = fenceDown
}
