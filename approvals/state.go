package approvals

// State is where a card stands.
//
//	Reserved → Pending → Decided
//	    └─────────┴────→ Expired, Withdrawn
type State uint8

// The states. The last three are final.
const (
	Reserved State = iota
	Pending
	Decided
	Expired
	Withdrawn
)

func (s State) String() string {
	return [...]string{"reserved", "pending", "decided", "expired", "withdrawn"}[s]
}

func (s State) final() bool { return s >= Decided }

// leadsTo is the whole table of transitions.
func (s State) leadsTo(next State) bool {
	switch next {
	case Pending:
		return s == Reserved
	case Decided:
		return s == Pending
	case Expired, Withdrawn:
		return !s.final()
	default:
		return false
	}
}
