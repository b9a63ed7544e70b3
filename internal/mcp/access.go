package mcp

import (
	"context"
	"fmt"
	"strings"

	"writegate/internal/activity"
	"writegate/internal/agent"
)

type requestInput struct {
	Purpose string `json:"purpose" jsonschema:"For the person who decides: what you want to change, and why"`
	Plan    string `json:"plan,omitempty" jsonschema:"Every statement that you will run, in order, separated by semicolons, with their values written out"`
}

func (s *server) requestAccess(ctx context.Context, in requestInput) (string, error) {
	decision, err := s.client.Request(ctx, in.Purpose, in.Plan)
	if err != nil {
		return "", s.explain(ctx, err)
	}
	return describeDecision(decision), nil
}

type waitInput struct {
	ID string `json:"id" jsonschema:"The id that request_access gave, or that of a write which is waiting"`
}

func (s *server) wait(ctx context.Context, in waitInput) (string, error) {
	decision, err := s.client.Wait(ctx, in.ID)
	if err != nil && ctx.Err() != nil && !unreached(err) {
		// The proxy's hold is longer than a call may be.
		decision, err = agent.Decision{ID: in.ID, Status: string(activity.Pending)}, nil
	}
	if err != nil {
		return "", s.explain(ctx, err)
	}
	return describeDecision(decision), nil
}

var nextSteps = map[activity.Status]string{
	activity.Pending:   "Nobody has decided yet, and nothing has run. Call wait with this id.",
	activity.Approved:  "An approval runs nothing by itself. Now send your SQL to write. Only SQL that was approved runs without asking, so do not reword it.",
	activity.Rejected:  "A person said no. Tell the user, and do not try to make the same change in another way.",
	activity.Expired:   "Its time has run out. Ask again only if the change is still needed.",
	activity.Withdrawn: "It was ended, for example by a lock. Ask again only if the change is still needed.",
}

func describeDecision(decision agent.Decision) string {
	text := fmt.Sprintf("id: %s\nstatus: %s\n", decision.ID, decision.Status)
	if decision.Reason != "" {
		text += fmt.Sprintf("reason: %q\n", decision.Reason)
	}
	return text + nextSteps[activity.Status(decision.Status)]
}

func (s *server) status(ctx context.Context, _ struct{}) (string, error) {
	status, err := s.client.Status(ctx)
	if err != nil {
		return "", s.explain(ctx, err)
	}
	var text strings.Builder
	for _, name := range []string{"connection", "agent", "lock", "mode", "until", "writes"} {
		if status[name] != "" {
			fmt.Fprintf(&text, "%s: %s\n", name, status[name])
		}
	}
	if status["writes"] == "refused" {
		text.WriteString("Reads work. To write, call request_access.")
	}
	return text.String(), nil
}
