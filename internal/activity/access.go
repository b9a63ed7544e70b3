package activity

import "time"

// The Tool of an agent's request for access, without and with a plan.
const (
	RequestTool = "request"
	PlanTool    = "plan"
)

// Access is what an agent's request for access would grant, or has.
type Access struct {
	// Lifts says that the connection was locked, so that an approval lifts the lock for this agent.
	Lifts bool `json:"lifts"`
	// Grants says in sentences what an approval allows.
	Grants []string `json:"grants"`
	// Until is when that ends. It is set once an approval has taken effect.
	Until *time.Time `json:"until,omitempty"`
}
