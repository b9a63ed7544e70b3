package approvals

import (
	"slices"
	"sync"
	"time"

	"writegate/classify"
	"writegate/internal/activity"
)

const (
	// DefaultGrant is how long an approved request for access lasts, unless its operator says otherwise.
	DefaultGrant = 30 * time.Minute
	// SessionGrant is how long an approval for a whole session lasts.
	SessionGrant = 10 * time.Minute
)

// Plan is a script that is approved as a whole.
type Plan struct {
	// Mode is the classify.Env mode in which the script was read.
	Mode classify.Mode `json:"mode,omitempty"`
	// Steps has one for each statement.
	Steps []PlanStep `json:"steps"`

	indexed  sync.Once
	byDigest map[string][]int
}

// PlanStep is one statement of a plan.
type PlanStep struct {
	// Digest is that of the statement's tokens.
	Digest string `json:"digest"`
	// Kind is the permission that the card showed it to need.
	Kind classify.Kind `json:"kind"`
	// AfterTemporary says that an earlier statement may make a temporary table, to which its names may lead.
	AfterTemporary bool `json:"after_temporary,omitempty"`
}

// Writes counts the plan's statements that are not reads.
func (p *Plan) Writes() (writes int) {
	for _, step := range p.Steps {
		if step.Kind != classify.Read {
			writes++
		}
	}
	return writes
}

// StepsWith gives the places of the steps that have a digest, in order.
func (p *Plan) StepsWith(digest string) []int {
	p.indexed.Do(func() {
		p.byDigest = make(map[string][]int, len(p.Steps))
		for i, step := range p.Steps {
			p.byDigest[step.Digest] = append(p.byDigest[step.Digest], i)
		}
	})
	return p.byDigest[digest]
}

// Undid reports whether nothing stands of one statement of a request that a plan permitted, so that the plan
// may permit it again. One that its bound stopped needs a new look from an operator.
func (r *Request) Undid(slot int) bool {
	if r.Live() || r.Status == activity.Unknown || slot >= len(r.Statements) || r.Stopped != nil && *r.Stopped == slot {
		return false
	}
	outcome := r.Statements[slot].Outcome
	return outcome == "" || outcome == activity.RolledBack
}

// AsksToLift reports whether the request is a pending one for access, made while its connection was locked.
// No epoch ends it, since it rests on no lifting.
func (r *Request) AsksToLift() bool { return r.Pending() && r.Access != nil && r.Access.Lifts }

// InForce reports whether the request is an approved one for access, whose time has begun and not ended.
func (r *Request) InForce(epoch uint64, now time.Time) bool {
	return r.Status == activity.Approved && r.Access != nil && r.Access.Until != nil && r.Epoch == epoch && now.Before(*r.Access.Until)
}

// Fulfil ends an approved request for access that has served its purpose. It wrote nothing itself.
func (r *Request) Fulfil() error {
	if err := r.Move(activity.Running); err != nil {
		return err
	}
	r.SetOutcome("")
	return r.Move(activity.Succeeded)
}

// Apart gives each statement that would share the bound's rows all of them, since a plan's statements run separately.
func (b Bound) Apart() Bound {
	limits := slices.Clone(b.Limits)
	for i := range limits {
		limits[i] = b.Of(i)
	}
	b.Limits, b.Shared = limits, 0
	return b
}
