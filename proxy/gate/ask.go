package gate

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/impact"
	"writegate/internal/store"
)

// Limits on a request for access.
const (
	maxPurposeBytes   = 2000
	maxPlanBytes      = 1 << 20
	maxPlanStatements = 10_000
)

func readOnlyAskDenial(agent string) *engine.Denial {
	return engine.Deny(engine.Locked, "agent %q may only read, so it cannot ask for access. Ask an operator to make the change", agent)
}

// askForAccess makes the card of writegate.request(), and gives its id. script may be empty.
func (a *admission) askForAccess(purpose, script string) (id string, denial *engine.Denial) {
	g := a.session.gate()
	purpose = strings.TrimSpace(purpose)
	denial = a.readAsk(purpose, script)
	if denial != nil {
		a.request.Parts = nil // it may hold a password
	}
	a.outline = a.newOutline(a.request)
	a.entry = a.newEntry()
	a.entry.Purpose, a.entry.Access = cut(activity.ValidText(purpose), maxPurposeBytes), a.asked()
	a.entry.Tool, a.entry.Kind, a.entry.KindReason = activity.RequestTool, max(classify.Edit, a.outline.kind), "asks for access"
	if len(a.request.Parts) > 0 {
		a.entry.Tool, a.entry.KindReason = activity.PlanTool, "asks to run a plan, of which the strictest statement "+a.outline.reason
	}
	a.entry.Reason = a.entry.KindReason
	if denial == nil && !a.learnScope() {
		denial = engine.Deny(engine.UpstreamDown, "the session's database and search path could not be read; end any open transaction, and ask again")
	}
	if denial != nil {
		return "", a.refuse(activity.Refused, denial).Denial
	}

	f := fingerprint{sha256.New()}
	f.add(activity.RequestTool, purpose, a.newKey(), a.entry.SearchPath)
	a.key = f.String()
	// Counting takes time, so a request that would make no card is answered first.
	if id, denial := a.cardFor(); id != "" || denial != nil {
		return id, denial
	}
	record := a.newAccessCard()
	if a.ctx.Err() != nil {
		return "", a.refuse(activity.Withdrawn, a.withdrawal()).Denial
	}
	g.queueing.Lock()
	defer g.queueing.Unlock()
	if id, denial := a.cardFor(); id != "" || denial != nil {
		return id, denial
	}
	record.Deadline = new(record.Time.Add(g.Config().Approvals.Timeout))
	if err := g.recorder.put(record, store.Logged); err != nil {
		return "", a.unrecorded(record, err).Denial
	}
	g.Notifier.Held(new(record.Entry))
	return record.ID, nil
}

// readAsk checks a request for access, and makes its script the request's one part.
func (a *admission) readAsk(purpose, script string) *engine.Denial {
	s := a.session
	switch {
	case s.readOnlyAgent():
		return readOnlyAskDenial(s.Client.Agent)
	case s.gate().admitting.Err() != nil:
		return ErrShutdown
	case purpose == "":
		return engine.Deny(engine.Rejected, "say why you need access, as in SELECT writegate.request('add the coupons table')")
	case len(purpose) > maxPurposeBytes:
		return engine.Deny(engine.Rejected, "the purpose is longer than %d bytes; shorten it", maxPurposeBytes)
	case len(script) > maxPlanBytes:
		return engine.Deny(engine.Rejected, "the plan is larger than %d MiB; ask for it in parts", maxPlanBytes>>20)
	case !utf8.ValidString(script):
		return engine.Deny(engine.BadEncoding, "the plan is not valid text")
	case strings.TrimSpace(script) == "":
		return nil
	case s.temporary:
		return engine.Deny(engine.Rejected, "this session may have a temporary table, which could hide a real one from the plan's card; ask from a new session")
	}
	if charset := a.request.Charset; charset != nil {
		var err error
		if script, err = charset.NewEncoder().String(script); err != nil {
			return engine.Deny(engine.BadEncoding, "the plan has a character that the session's character set lacks")
		}
	}
	verdict, _ := s.account.classify(s.server(), script, a.detachedEnv())
	a.request.Parts = []engine.Part{{SQL: script, Verdict: verdict, Fixed: true}}
	return a.checkPlan(verdict)
}

// checkPlan refuses a script whose card could not show what it will do.
func (a *admission) checkPlan(verdict *classify.Verdict) *engine.Denial {
	switch {
	case verdict.Masked != "":
		return engine.Deny(engine.Rejected, "a plan cannot hold an account's password, or call the proxy's own functions; send that statement by itself")
	case verdict.Fault != nil && !verdict.Unparsed && verdict.Secrets != nil:
		return engine.Deny(faultCodes[verdict.Fault.Cause], "the plan cannot run: it has a fault near character %d", verdict.Fault.Position)
	case verdict.Fault != nil && !verdict.Unparsed:
		return engine.Deny(faultCodes[verdict.Fault.Cause], "the plan cannot run: %s", verdict.Fault.Message)
	case len(verdict.Statements) > maxPlanStatements:
		return engine.Deny(engine.Rejected, "the plan has more than %d statements; ask for it in parts", maxPlanStatements)
	case verdict.Params > 0:
		return engine.Deny(engine.Rejected, "a plan cannot have placeholders, since the operator must see each value; write the values out")
	}
	steps := a.newOutline(a.request).steps
	for i := range steps {
		if a.planned(&steps[i]).MovesNames() {
			return engine.Deny(engine.Rejected, "statement %d of the plan changes the database, search path or role, and so what its names mean. "+
				"Leave it out, and make that change in the session before you ask", i+1)
		}
	}
	return nil
}

// asked says what an approval would grant.
func (a *admission) asked() *activity.Access {
	c := a.session.connection
	asked := &activity.Access{Lifts: c.Access().Locked}
	if asked.Lifts {
		asked.Grants = append(asked.Grants, fmt.Sprintf("An approval lifts the lock on %s for %s alone, in supervised mode. "+
			"Its always-allow rules for that mode then apply.", c.Name, a.session.Client.Agent))
	} else if len(a.request.Parts) == 0 {
		asked.Grants = append(asked.Grants, "The lock is lifted already, so an approval allows nothing more.")
	}
	if len(a.request.Parts) > 0 {
		asked.Grants = append(asked.Grants,
			"Each statement may then run once with no card, within its bound, from any session of the agent. The agent may change their order or leave some out.",
			"The plan also covers advisory locks, SERIALIZABLE transactions, and changes to migration tools' own bookkeeping tables, such as django_migrations or schema_migrations.")
	}
	return asked
}

// cardFor gives the id of the same request's pending card, or denies a new card to an agent that has too many.
// It gives neither if a card may be made.
func (a *admission) cardFor() (string, *engine.Denial) {
	g := a.session.gate()
	waiting, err := g.Store.Waiting(g.ctx)
	if err != nil {
		return "", a.unrecorded(a.newRecord(), g.recorder.note(err)).Denial
	}
	_, secret := a.maskedStatements()
	same := slices.IndexFunc(waiting, func(r *approvals.Request) bool { return r.Pending() && r.Key == a.key })
	if same >= 0 && !secret {
		return waiting[same].ID, nil
	}
	if denial := g.overPendingLimit(waiting, a.entry.Agent); denial != nil {
		return "", a.refuse(activity.Refused, denial).Denial
	}
	return "", nil
}

// newAccessCard gives the card with all its numbers, since no call stays to count them later.
func (a *admission) newAccessCard() *approvals.Request {
	if job := a.impactJob(); job.Classifier != nil {
		impact.Preview(a.ctx, job, func(_, statement int, found *activity.Impact) { a.entry.Statements[statement].Impact = found })
	}
	a.entry.Status = activity.Pending
	noteEffects(&a.entry, a.request, a.outline)
	// The statements will run in other transactions than this call's.
	apart := *a.request
	apart.Transaction = engine.NoTransaction
	a.entry.Warnings = textWarnings(&apart, a.outline)

	record := a.newRecord()
	_, record.Volatile = a.maskedStatements()
	record.Card = &approvals.Card{Statements: a.entry.Statements}
	record.Terms = &approvals.Terms{MaxRows: a.session.gate().Config().Approvals.RowBound()}
	record.Revision = 1
	if len(a.request.Parts) > 0 {
		record.Terms.Reaches, _ = a.askReaches() // each statement is asked about again when it runs
		record.Terms.Plan = a.newPlan()
		record.Revise()
	}
	return record
}
