package activity

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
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
		chooses(string(f.Outcome), e.Outcome) && (f.Kind == nil || *f.Kind == e.Kind) && f.spans(e.Time)
}

// mayMatch is Matches without the time and the outcome, on a line that has not been decoded.
func (f *Filter) mayMatch(s *summary) bool {
	return chooses(f.Connection, s.connection) && chooses(f.Agent, s.agent) && chooses(string(f.Status), s.status) &&
		(f.Kind == nil || f.Kind.String() == string(s.kind))
}

// choosesOutcome decodes the line, but only for a filter that names an outcome.
func (f *Filter) choosesOutcome(at place) bool {
	if f.Outcome == "" {
		return true
	}
	e, err := at.load()
	if err != nil {
		return !errors.Is(err, errDamaged) // Query reports a failure to read when it loads the match.
	}
	return e.Outcome == f.Outcome
}

func chooses[T ~string | []byte](want string, have T) bool { return want == "" || want == string(have) }

func (f *Filter) spans(t time.Time) bool {
	return !t.Before(f.Since) && (f.Until.IsZero() || t.Before(f.Until))
}

// admitsReads reports whether the read stream can hold a match.
func (f *Filter) admitsReads() bool {
	return f.Outcome == "" && (f.Kind == nil || *f.Kind == classify.Read) &&
		slices.Contains([]Status{"", Succeeded, Failed, Unknown}, f.Status)
}

// ParseStatus reads a status's name.
func ParseStatus(name string) (Status, error) {
	if !slices.Contains(Statuses(), Status(name)) {
		return "", fmt.Errorf("%q is not a status; use one of %v", name, Statuses())
	}
	return Status(name), nil
}

// Query gives the newest entries that match, each in its latest state, oldest first. It only reads,
// so it works whether or not a proxy is running.
func Query(stateDir string, filter Filter) ([]Entry, error) {
	sources, err := openSources(stateDir)
	if err != nil {
		return nil, err
	}
	defer closeSources(sources)
	found := newest{filter: filter, limit: cmp.Or(max(filter.Limit, 0), DefaultLimit)}
	for _, from := range sources {
		if from.chained || filter.admitsReads() {
			if err := scanLatest(from, found.consider); err != nil {
				return nil, err
			}
			found.trim()
		}
	}
	entries := make([]Entry, 0, len(found.matches))
	for _, m := range slices.Backward(found.matches) {
		e, err := m.load()
		if err == nil {
			entries = append(entries, e)
		} else if !errors.Is(err, errDamaged) {
			return nil, err
		}
	}
	return entries, nil
}

// newest gathers the best matches. Once it has enough, it raises its filter's Since to the oldest.
type newest struct {
	filter  Filter
	limit   int
	matches []match
}

type match struct {
	place
	time time.Time
}

func (n *newest) consider(s *summary, at place) bool {
	if !n.filter.Since.IsZero() {
		if logged := parseTime(s.logged); logged.Before(n.filter.Since) && !logged.IsZero() {
			return false
		}
	}
	if !n.filter.mayMatch(s) {
		return true
	}
	if t := parseTime(s.time); n.filter.spans(t) && n.filter.choosesOutcome(at) {
		if n.matches = append(n.matches, match{at, t}); len(n.matches)/2 >= n.limit {
			n.trim()
		}
	}
	return true
}

// trim sorts newest first. Of two with one time, the later line was found first and stays so.
func (n *newest) trim() {
	slices.SortStableFunc(n.matches, func(a, b match) int { return b.time.Compare(a.time) })
	if len(n.matches) >= n.limit {
		n.matches = n.matches[:n.limit]
		n.filter.Since = n.matches[n.limit-1].time
	}
}

// Errors of Get.
var (
	ErrNotFound  = errors.New("no request has that id")
	ErrAmbiguous = errors.New("several requests' ids start that way; give more of the id")
)

// Get gives the latest state of the one entry whose id is, or starts with, prefix.
func Get(stateDir, prefix string) (Entry, error) {
	sources, err := openSources(stateDir)
	if err != nil {
		return Entry{}, err
	}
	defer closeSources(sources)
	want := []byte(strings.ToLower(prefix))
	var found []place
	searching := true
	for _, from := range sources {
		err := scanLatest(from, func(s *summary, at place) bool {
			if searching && bytes.HasPrefix(s.id, want) {
				found = append(found, at)
				searching = len(found) == 1 && len(s.id) > len(want)
			}
			return searching
		})
		if err != nil {
			return Entry{}, err
		}
	}
	switch len(found) {
	case 0:
		return Entry{}, ErrNotFound
	case 1:
		return found[0].load()
	}
	return Entry{}, ErrAmbiguous
}
