package gate

import (
	"time"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/engine"
	"writegate/locks"
)

// ErrShutdown ends a session when the proxy stops.
var ErrShutdown = engine.Deny(engine.Terminated, "the proxy is shutting down; connect again later")

var (
	errRelocked = engine.Deny(engine.Locked,
		"the connection was locked while the request waited, so it did not run; ask an operator to unlock it")
	errClientGone     = engine.Deny(engine.Cancelled, "the client went away")
	errDatabaseGone   = engine.Deny(engine.UpstreamDown, "the database session was lost; connect again")
	errSessionEnded   = engine.Deny(engine.Cancelled, "the session ended while the request waited")
	errReconfigured   = engine.Deny(engine.Terminated, "the proxy's configuration for this agent or database changed; connect again")
	errAgentChanged   = engine.Deny(engine.Locked, "the agent lost its right to write while the request waited, so it did not run")
	errApprovalUnused = engine.Deny(engine.Rejected, "the request was approved, but was not sent again within %s, so it did not run", approvals.LateWindow)
	errEnded          = engine.Deny(engine.Terminated, "an operator ended this session")

	errCommitCancelled = engine.Deny(engine.Locked, "the connection was locked while the transaction was committing, and the database cancelled the commit")
	errCommitUnseen    = engine.Deny(engine.Terminated, "the connection was locked while the transaction was committing, and the database did not answer. "+
		"It is not known whether it committed; check the data before sending it again")

	errReadOnlyTransaction = engine.Deny(engine.Locked,
		"this transaction is read-only, because it began while the connection was locked or the client asked for READ ONLY; roll back and retry")
)

// In these, lasting names a request of the transaction that a rollback may not take back, or is empty.

// revokedDenial is the denial of a transaction that a lock has undone.
func revokedDenial(lasting string) *engine.Denial {
	return engine.Deny(engine.Locked, "the connection was locked, so %s; end it with ROLLBACK, and ask an operator to unlock the connection", undoneText(lasting))
}

func releasedDenial(lasting string) *engine.Denial {
	text := "the connection was locked, so this session was ended to release the locks, roles and settings that approved statements may have left in it"
	if lasting != "" {
		text += ". What request " + lasting + " did may stand"
	}
	return engine.Deny(engine.Locked, "%s; connect again", text)
}

func undoneText(lasting string) string {
	if lasting == "" {
		return "this transaction's uncommitted writes were rolled back"
	}
	return "this transaction cannot commit. Request " + lasting + " cannot be taken back, so what it did may stand"
}

func interruptedDenial(id string) *engine.Denial {
	return engine.Deny(engine.Locked, "the connection was locked while request %s ran, so the session was ended. "+
		"It is not known how much of the request stands; check the data before sending it again", id)
}

var faultCodes = map[classify.Cause]engine.Code{
	classify.Syntax:          engine.BadSyntax,
	classify.Forbidden:       engine.Locked,
	classify.TooComplex:      engine.TooComplex,
	classify.NoSuchStatement: engine.NoSuchStatement,
	classify.Unchecked:       engine.UpstreamDown,
}

func faultDenial(fault *classify.Fault) *engine.Denial {
	return &engine.Denial{Code: faultCodes[fault.Cause], Text: fault.Message, Position: fault.Position}
}

func lockedDenial(connection string, access locks.Access, o *outline) *engine.Denial {
	state, advice := "is locked", "To write,"
	if o.kind == classify.Unknown && o.any(func(s *step) bool { return s.part.Verdict.Missing }) {
		advice = "If it is meant as a read, check its names and arguments. To write,"
	}
	switch {
	case access.StoreLost:
		return engine.Deny(engine.Locked, "connection %q takes only reads for now, because %s, and this statement %s. Try again later, or tell an operator",
			connection, access.Problem, o.reason)
	case access.Problem != "":
		state = "is locked because the proxy cannot read its access file"
	case access.Expired:
		state = "has locked again at its deadline"
	}
	return engine.Deny(engine.Locked, "connection %q %s, so only reads run, and this statement %s. %s ask an operator to unlock it: "+
		"send SELECT writegate.request('why'), or SELECT writegate.request('why', 'all your SQL') to have a whole change approved at once, "+
		"and then SELECT writegate.wait('the id that it returns')",
		connection, state, o.reason, advice)
}

func undefinedDenial(function string) *engine.Denial {
	return engine.Deny(engine.NoSuchFunction, "function %s() does not exist; check its name, its schema and the number of its arguments", function)
}

func readOnlyAgentDenial(agent, reason string) *engine.Denial {
	return engine.Deny(engine.Locked, "agent %q may only read, and this statement %s. Ask an operator to make the change", agent, reason)
}

func rejectedDenial(id, reason string) *engine.Denial {
	if reason == "" {
		return engine.Deny(engine.Rejected, "an operator rejected request %s, so it did not run. Do not send it again unchanged", id)
	}
	return engine.Deny(engine.Rejected, "an operator rejected request %s, so it did not run. The reason given: %s", id, reason)
}

func expiredDenial(id string, waited time.Duration) *engine.Denial {
	return engine.Deny(engine.Rejected, "request %s expired: nobody approved it within %s, so it did not run. Tell an operator before sending it again", id, waited)
}

func expiredWithCallDenial(id string, waited time.Duration) *engine.Denial {
	return engine.Deny(engine.Rejected, "request %s expired: nobody approved it within %s, so it did not run. It could not wait longer, because it "+
		"depends on its session, such as on its transaction's earlier writes, a temporary table or a variable. "+
		"Tell an operator before sending it again, or send the whole change as one self-contained request", id, waited)
}

// stillWaitingDenial ends a call whose card stays. aborts says that the error fails an open transaction.
func stillWaitingDenial(id string, aborts bool) *engine.Denial {
	first := ""
	if aborts {
		first = " This error has aborted the transaction, so first send ROLLBACK by itself, and begin again."
	}
	return engine.Deny(engine.StillWaiting, "request %s is still waiting for a person to approve it. Nothing has run, and it has not been rejected. "+
		"Send exactly the same SQL again now, and each time you get this message: that goes on waiting, and the write runs only once.%s "+
		"It will not run unless you send it again. Do not reword it, because that starts a new request", id, first)
}

// takenOverDenial is no lock timeout, since two clients that retry those would take the card from each other without end.
func takenOverDenial(id string) *engine.Denial {
	return engine.Deny(engine.Cancelled, "request %s was sent again, and the newer call now waits for it and gets its result. "+
		"Nothing ran for this call. Do not send it again, unless you mean to make the same write twice", id)
}

func unrecordedDenial(err error) *engine.Denial {
	return engine.Deny(engine.Unrecorded, "the write did not run, because it could not be recorded: %v. Tell an operator", err)
}
