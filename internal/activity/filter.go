package activity

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"writegate/classify"
)

// DefaultLimit is how many entries a Filter with no Limit gives.
const DefaultLimit = 50

const maxFilterBytes = 16 << 10

// Filter chooses entries by their latest state. A zero field chooses all.
type Filter struct {
	Connection, Agent string
	// Among, if set, has the only connections that may match.
	Among   *[]string
	Kind    *classify.Kind
	Status  Status
	Outcome Outcome
	// Table is a table's name, as ParseTable reads it. Key is the key of a row that was changed in it.
	Table, Key string
	// Text is a part of the SQL or of a bound value, in either case.
	Text string
	// DecidedBy is any one of an entry's Deciders.
	DecidedBy string
	// Writes leaves out reads and operators' actions.
	Writes bool
	// Since and Until bound an entry's Time: from Since, and before Until.
	Since, Until time.Time
	// Before chooses what comes before a place in the list, and so gives the next page.
	Before Ref
	Limit  int
}

// Check reports a filter that cannot be answered.
func (f *Filter) Check() error {
	if f.Key != "" && f.Table == "" {
		return errors.New("a key names a row of one table, so give the table too")
	}
	if f.Table != "" && ParseTable(f.Table).Name == "" {
		return fmt.Errorf("%q is not the name of a table", f.Table)
	}
	for _, text := range []string{f.Connection, f.Agent, f.Table, f.Key, f.Text, f.DecidedBy, f.Before.ID} {
		if len(text) > maxFilterBytes || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
			return fmt.Errorf("a filter must be UTF-8 text of up to %d bytes", maxFilterBytes)
		}
	}
	return nil
}

// Matches reports whether the filter chooses an entry. It leaves out Key, since only the store has keys.
func (f *Filter) Matches(e *Entry) bool {
	return f.HasConnection(e.Connection) && chooses(f.Agent, e.Agent) && chooses(string(f.Status), e.Status) &&
		chooses(string(f.Outcome), e.Outcome) && (f.Kind == nil || *f.Kind == e.Kind) && f.Spans(Ref{e.ID, e.Time}) &&
		(!f.Writes || e.IsWrite()) && (f.DecidedBy == "" || slices.Contains(e.Deciders(), f.DecidedBy)) &&
		(f.Table == "" || slices.ContainsFunc(e.TableNames(), ParseTable(f.Table).Matches)) && e.HasText(f.Text)
}

func chooses[T ~string](want string, have T) bool { return want == "" || want == string(have) }

// HasConnection reports whether Connection and Among admit a connection.
func (f *Filter) HasConnection(name string) bool {
	return chooses(f.Connection, name) && (f.Among == nil || slices.Contains(*f.Among, name))
}

// Spans reports whether a place in the list is within Since, Until and Before.
func (f *Filter) Spans(at Ref) bool {
	return !at.Time.Before(f.Since) && (f.Until.IsZero() || at.Time.Before(f.Until)) && (f.Before.ID == "" || at.Compare(f.Before) < 0)
}

// AdmitsReads reports whether the read stream can hold a match.
func (f *Filter) AdmitsReads() bool {
	return f.Outcome == "" && f.Key == "" && f.DecidedBy == "" && !f.Writes && (f.Kind == nil || *f.Kind == classify.Read) &&
		slices.Contains([]Status{"", Succeeded, Failed, Unknown}, f.Status)
}

// AdmitsRefusals reports whether a refusal can match.
func (f *Filter) AdmitsRefusals() bool {
	return f.Outcome == "" && f.Key == "" && f.DecidedBy == "" && chooses(string(f.Status), Refused)
}

// IsWrite reports whether the entry is a request to write, whatever became of it.
func (e *Entry) IsWrite() bool { return e.Kind != classify.Read && (!e.Action || e.Undo != nil) }

// Deciders gives each operator who approved the entry, and who or what decided on it. A name comes once.
func (e *Entry) Deciders() (names []string) {
	for _, vote := range e.Votes {
		if !slices.Contains(names, vote.Operator) {
			names = append(names, vote.Operator)
		}
	}
	if e.DecidedBy != "" && !slices.Contains(names, e.DecidedBy) {
		names = append(names, e.DecidedBy)
	}
	return names
}

// HasText reports whether the entry's SQL or values, or those that an edit replaced, hold a text in either case.
func (e *Entry) HasText(text string) bool {
	if text == "" {
		return true
	}
	text = strings.ToLower(text)
	in := func(whole *string) bool { return whole != nil && strings.Contains(strings.ToLower(*whole), text) }
	inStatement := func(s Statement) bool { return in(&s.SQL) || in(&s.Body) || slices.ContainsFunc(s.Params, in) }
	return slices.ContainsFunc(e.Statements, inStatement) || slices.ContainsFunc(e.Original, inStatement)
}

// PlainPart gives the longest part of a text that JSON holds as it is, in lower case. JSON that lacks
// that part need not be decoded to look for the text.
func PlainPart(text string) (longest string) {
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		if len(part) > len(longest) {
			longest = part
		}
	}
	return strings.ToLower(longest)
}

// Ref names an entry, and its place in the list of all entries.
type Ref struct {
	ID   string
	Time time.Time
}

// Compare orders entries by time, to the microsecond, and then by id. An entry never changes its place.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Time.UnixMicro(), other.Time.UnixMicro()), strings.Compare(r.ID, other.ID))
}

// Cursor gives the place as text. It is empty for the zero Ref.
func (r Ref) Cursor() string {
	if r.ID == "" {
		return ""
	}
	return strconv.FormatInt(r.Time.UnixMicro(), 36) + "-" + r.ID
}

// ParseCursor undoes Cursor.
func ParseCursor(text string) (Ref, error) {
	when, id, _ := strings.Cut(text, "-")
	micros, err := strconv.ParseInt(when, 36, 64)
	if err != nil || id == "" {
		return Ref{}, fmt.Errorf("%q is not a cursor; use the one that came with the page before", text)
	}
	return Ref{ID: id, Time: time.UnixMicro(micros)}, nil
}
