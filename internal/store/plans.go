package store

import (
	"context"

	"writegate/approvals"
)

// Plans keeps which request has taken each statement of a plan. That is apart from the plan's own record,
// so that taking a statement costs the same in a plan of any length.
type Plans interface {
	// Takes gives the last Take of each of a plan's steps that has one, from step from up to and without step to.
	Takes(ctx context.Context, plan string, from, to int) ([]Take, error)
	// Take is a compare-and-swap of all the takes or none. It returns ErrChanged if the plan's Version has
	// passed, or if a Turn is not one more than that of its step's last Take.
	Take(ctx context.Context, plan *approvals.Request, takes []Take) error
}

// Take says that a request was permitted to run one step of a plan.
type Take struct {
	// Step is the place in the plan, and Turn counts the takes of that step, from 1.
	Step, Turn int
	// Request is the taker's id, and Slot is the statement's place in it.
	Request string
	Slot    int
}
