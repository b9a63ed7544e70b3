package gate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/store"
	"writegate/locks"
)

// A grant lets one agent do more than its connection allows to all: a lifting of its own, an approved plan, or
// an approval for a whole session.

var (
	errGrantLocked  = engine.Deny(engine.Locked, "the connection was locked, which ended this approval; ask again if there is more to do")
	errGrantRevoked = engine.Deny(engine.Rejected, "an operator revoked this approval")
	errGrantExpired = engine.Deny(engine.Rejected, "the approval's time ran out before all of the plan had run; ask again for the rest")
)

// allowance lets one session go on as in full-access.
type allowance struct {
	// request is the id of the card that was approved so.
	request string
	epoch   uint64
	until   time.Time
}

// access is what the connection allows this session now.
func (s *Session) access() locks.Access {
	access := s.connection.Access().For(s.Client.Agent)
	if s.allowanceIn(access) != nil {
		access.Mode = locks.FullAccess
	}
	return access
}

// allowanceIn gives the session's allowance, if it holds under the agent's access.
func (s *Session) allowanceIn(access locks.Access) *allowance {
	if found := s.allowance.Load(); found != nil && s.mayWrite(access) && found.epoch == access.Epoch && time.Now().Before(found.until) &&
		s.connection.approvers() == 1 {
		return found
	}
	return nil
}

// allowSession carries out an approval for the whole session. If that cannot be recorded, the session goes on asking.
func (a *admission) allowSession(operator string) {
	s := a.session
	granted := &allowance{a.entry.ID, a.access.Epoch, time.Now().Add(approvals.SessionGrant).UTC()}
	reason := fmt.Sprintf("lets session %d of %s go on as in full-access for %s, with request %s", s.ID, s.Client.Agent, approvals.SessionGrant, a.entry.ID)
	if s.gate().recorder.put(s.connection.action(operator, "allow session", reason), store.Synced) == nil {
		s.allowance.Store(granted)
		s.gate().Changed()
	}
}

// checkGrant refuses a decision that asks for what its card cannot grant.
func checkGrant(request *approvals.Request, decision approvals.Decision) error {
	switch asks := request.Access != nil; {
	case asks && (decision.Always || decision.Session || decision.SQL != ""):
		return errors.New("a request for access cannot be edited, always-allowed or approved for a session; approve it as it is, or reject it with a reason")
	case asks && decision.MaxRows != nil && request.Terms.Plan == nil:
		return errors.New("this request for access has no plan, so there are no rows to bound")
	case !asks && decision.For != 0:
		return errors.New("only a request for access is approved for a length of time")
	case decision.For < 0:
		return errors.New("an approval lasts for a time, which must be more than zero")
	case decision.Session && decision.Always:
		return errors.New("choose between always-allowing the statement and approving the session")
	}
	return nil
}

// grant puts an approved request for access in force. Until then, the agent is told that it is pending.
func (c *Connection) grant(record *approvals.Request) error {
	decision := record.Decision
	duration := cmp.Or(decision.For, approvals.DefaultGrant)
	until := time.Now().Add(duration).UTC()
	begin := func() error {
		_, err := c.gate.recorder.update(record.ID, store.Synced, func(r *approvals.Request) error {
			if r.Status != activity.Approved {
				return approvals.ErrNotPending
			}
			access := *r.Access
			access.Until = &until
			r.Access, r.Deadline = &access, &until
			return nil
		})
		return err
	}

	// A lifting that the agent has already is not narrowed or cut short.
	access := c.Access()
	own := access.For(record.Agent)
	var err error
	if !record.Access.Lifts || !access.Locked || !own.Locked && (own.Mode != locks.Supervised || own.Until.After(until)) {
		err = begin()
	} else {
		lifting := locks.Lifting{Agent: record.Agent, Mode: locks.Supervised, Until: until}
		err = c.widen(decision.Operator, "unlock", liftReason(lifting, duration, "request "+record.ID), func() error {
			if c.Access().Epoch != record.Epoch {
				return store.ErrLocked
			}
			if err := c.gate.Store.UnlockAgent(c.gate.ctx, c.Name, lifting); err != nil {
				return err
			}
			if err := begin(); err != nil {
				return errors.Join(err, c.gate.Store.LockAgent(c.gate.ctx, c.Name, record.Agent))
			}
			return nil
		})
	}
	if err != nil {
		err = fmt.Errorf("the approval did not take effect: %w", err)
		c.gate.recorder.amend(record.ID, func(r *approvals.Request) error { return r.Deny(activity.Withdrawn, err.Error()) })
	}
	return err
}

// lapsedGrant says why a request for access can no longer be approved or used, if it cannot.
func (g *Gate) lapsedGrant(r *approvals.Request, now time.Time) (activity.Status, *engine.Denial) {
	access := g.Store.Access(r.Connection).For(r.Agent)
	switch begun := r.Access.Until != nil; {
	case r.Pending() && r.Overdue(now):
		return activity.Expired, expiredDenial(r.ID, r.Deadline.Sub(r.Time))
	case r.AsksToLift():
		return "", nil
	case r.Overdue(now), begun && access.Expired:
		return activity.Expired, errGrantExpired
	case r.Epoch < access.Epoch, access.Locked && (begun || r.Pending()):
		return activity.Withdrawn, errGrantLocked
	}
	return "", nil
}

// end ends a request that waits. An approved one for access has succeeded if nothing of it is left to run.
func (g *Gate) end(r *approvals.Request, status activity.Status, denial *engine.Denial) error {
	if r.Status != activity.Approved || r.Access == nil || r.Access.Until == nil || r.Terms == nil {
		return r.Deny(status, denial.Error())
	}
	done := status == activity.Expired
	if plan := r.Terms.Plan; plan != nil {
		takes := g.takesOf(r.ID)
		done = true
		for i, step := range plan.Steps {
			done = done && (step.Kind == classify.Read || !takes.unused(i))
		}
	}
	if denial == errRelocked {
		denial = errGrantLocked
	}
	if done {
		return r.Fulfil()
	}
	return r.Deny(status, denial.Error())
}

// Grants lists the grants that are in force. It leaves out the plans while the store cannot be read.
func (c *Connection) Grants() []locks.Grant {
	grants, access, now := []locks.Grant{}, c.Access(), time.Now()
	for _, l := range access.Lifted() {
		grants = append(grants, locks.Grant{ID: locks.LiftingID(l.Agent), Kind: locks.AgentGrant, Agent: l.Agent, Mode: l.Mode, Until: l.Until})
	}
	waiting, _ := c.gate.Store.Waiting(c.gate.ctx)
	for _, r := range waiting {
		if r.Connection == c.Name && r.InForce(access.Epoch, now) && r.Terms != nil && r.Terms.Plan != nil && !access.For(r.Agent).Locked {
			sent, _ := c.gate.Store.Takes(c.gate.ctx, r.ID, 0, len(r.Terms.Plan.Steps))
			grants = append(grants, locks.Grant{
				ID: r.ID, Kind: locks.PlanGrant, Agent: r.Agent, Until: grantEnd(access, r.Agent, *r.Access.Until), Purpose: r.Purpose,
				Writes: r.Terms.Plan.Writes(), Sent: len(sent),
			})
		}
	}
	return append(grants, c.SessionGrants()...)
}

// grantEnd is when a grant ends, which is no later than its agent's lifting does.
func grantEnd(access locks.Access, agent string, until time.Time) time.Time {
	if lock := access.For(agent).Until; lock != nil && lock.Before(until) {
		return *lock
	}
	return until
}

// SessionGrants lists the grants that this proxy's sessions hold, and that no other proxy knows of.
func (c *Connection) SessionGrants() (grants []locks.Grant) {
	access := c.Access()
	for _, s := range c.Sessions() {
		if found := s.allowanceIn(access.For(s.Client.Agent)); found != nil {
			grants = append(grants, locks.Grant{
				ID: found.request, Kind: locks.SessionGrant, Agent: s.Client.Agent, Mode: locks.FullAccess, Until: grantEnd(access, s.Client.Agent, found.until), Session: s.ID,
			})
		}
	}
	return grants
}

// Revoke ends a grant. Its error may be locks.ErrNoGrant.
func (c *Connection) Revoke(operator, id string) error {
	grants := c.Grants()
	at := slices.IndexFunc(grants, func(g locks.Grant) bool { return g.ID == id })
	if at < 0 {
		return locks.ErrNoGrant
	}
	grant := grants[at]
	defer c.gate.Changed()
	switch grant.Kind {
	case locks.AgentGrant:
		// Revoking needs no token, so it must not hand the agent a mode that lets other things run.
		if access := c.Access(); !access.Locked && grant.Mode != locks.FullAccess && grant.Mode != access.Mode {
			return fmt.Errorf("%s is unlocked for every agent in %s mode, which %s would then have; lock the connection instead", c.Name, access.Mode, grant.Agent)
		}
		defer c.RecordAction(operator, "lock", "ended the lifting for "+grant.Agent)
		return c.change(operator, func() error { return c.gate.Store.LockAgent(c.gate.ctx, c.Name, grant.Agent) })
	case locks.PlanGrant:
		_, err := c.gate.recorder.update(id, store.Synced, func(r *approvals.Request) error { return c.gate.end(r, activity.Withdrawn, errGrantRevoked) })
		if err != nil {
			return fmt.Errorf("the plan could not be revoked; lock the connection instead: %w", err)
		}
	default:
		for _, s := range c.open() {
			if s.ID == grant.Session {
				s.allowance.Store(nil)
			}
		}
	}
	c.RecordAction(operator, "revoke", fmt.Sprintf("revoked the %s of %s that request %s allowed", grant.Kind, grant.Agent, id))
	return nil
}

// describeGrants says which plans and which allowance a session has, for its status.
func (s *Session) describeGrants() (plans, allowedUntil string) {
	var listed []string
	for _, grant := range s.connection.Grants() {
		switch {
		case grant.Kind == locks.PlanGrant && grant.Agent == s.Client.Agent:
			listed = append(listed, fmt.Sprintf("%s (%d of %d writes sent)", grant.ID, grant.Sent, grant.Writes))
		case grant.Session == s.ID:
			allowedUntil = grant.Until.UTC().Format(time.RFC3339)
		}
	}
	return strings.Join(listed, ", "), allowedUntil
}
