package activity

import (
	"slices"
	"time"

	"writegate/classify"
)

// DefaultLimit is how many entries a Filter with no Limit gives.
const DefaultLimit = 50

// Filter chooses entries by their latest state. A zero field chooses all.
type Filter struct {
	Connection, Agent string
	Kind              *classify.Kind
	Status            Status
	Outcome           Outcome
	// Since and Until bound an entry's Time: from Since, and before Until.
	Since, Until time.Time
	Limit        int
}

// Matches reports whether the filter chooses an entry.
func (f *Filter) Matches(e *Entry) bool {
	return chooses(f.Connection, e.Connection) && chooses(f.Agent, e.Agent) && chooses(string(f.Status), e.Status) &&
		chooses(string(f.Outcome), e.Outcome) && (f.Kind == nil || *f.Kind == e.Kind) && f.Spans(e.Time)
}

func chooses[T ~string](want string, have T) bool { return want == "" || want == string(have) }

// Spans reports whether a time is within Since and Until.
func (f *Filter) Spans(t time.Time) bool {
	return !t.Before(f.Since) && (f.Until.IsZero() || t.Before(f.Until))
}

// AdmitsReads reports whether the read stream can hold a match.
func (f *Filter) AdmitsReads() bool {
	return f.Outcome == "" && (f.Kind == nil || *f.Kind == classify.Read) &&
		slices.Contains([]Status{"", Succeeded, Failed, Unknown}, f.Status)
}

// AdmitsRefusals reports whether a refusal can match.
func (f *Filter) AdmitsRefusals() bool { return f.Outcome == "" && chooses(string(f.Status), Refused) }

// Ref names an entry, and its place in time.
type Ref struct {
	ID   string
	Time time.Time
}
