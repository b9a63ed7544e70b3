package gate

import (
	"time"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/store"
)

// sweepCards ends the requests that no call waits for, and that can no longer run.
func (g *Gate) sweepCards(now time.Time) {
	waiting, _ := g.Store.Waiting(g.ctx) // the next sweep tries again
	for _, request := range waiting {
		if _, denial := g.lapsedUnattended(request, now); denial == nil {
			continue
		}
		record, err := g.recorder.update(request.ID, store.Logged, func(r *approvals.Request) error {
			status, denial := g.lapsedUnattended(r, now)
			if denial == nil {
				return errSkip
			}
			return g.end(r, status, denial)
		})
		if failure(err) {
			return
		}
		if err == nil {
			g.announceUnattended(record)
		}
	}
}

// lapsedUnattended says why a request that no call waits for can no longer run, if it cannot.
func (g *Gate) lapsedUnattended(r *approvals.Request, now time.Time) (activity.Status, *engine.Denial) {
	if !r.Unattended() || !r.Joinable() && r.Access == nil && r.Undo == nil {
		return "", nil
	}
	agent := g.Config().Agents[r.Agent]
	access := g.Store.Access(r.Connection).For(r.Agent)
	switch {
	case r.Undo == nil && (!agent.MayUse(r.Connection) || agent.ReadOnly):
		return activity.Withdrawn, errAgentChanged
	case r.Access != nil:
		return g.lapsedGrant(r, now)
	case r.Epoch < access.Epoch, access.Locked:
		return activity.Withdrawn, errRelocked
	case !r.Overdue(now):
		return "", nil
	case r.Pending():
		return activity.Expired, expiredDenial(r.ID, r.Deadline.Sub(r.Time))
	default:
		return activity.Expired, errApprovalUnused
	}
}

// announceUnattended counts and notifies a change to a request that has no call to do so.
func (g *Gate) announceUnattended(record *approvals.Request) {
	if record.Access != nil && record.Access.Until != nil {
		return // its approval was announced, and has only run its course
	}
	if g.Config().Agents[record.Agent].MayUse(record.Connection) {
		g.Metrics.Connection(record.Connection).Agent(record.Agent).Denied(record.Kind, record.Status)
	}
	if whole, err := g.Store.Whole(g.ctx, record); err == nil {
		record = whole
	}
	g.notify(record.Entry)
}

// notify tells receivers how a card has ended.
func (g *Gate) notify(entry activity.Entry) {
	if entry.Status == activity.Expired {
		g.Notifier.Expired(&entry)
	} else {
		g.Notifier.Decided(&entry)
	}
}
