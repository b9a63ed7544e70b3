package impact

import (
	"slices"
	"strings"

	"writegate/internal/activity"
)

// finding is an impact in the making. Its notes are logged, so none may hold a row's data.
type finding struct {
	activity.Impact
	notes   []string
	doubted bool
}

func (f *finding) say(note string) {
	if !slices.Contains(f.notes, note) {
		f.notes = append(f.notes, note)
	}
}

// doubt rules out an exact count, for each reason that is not empty.
func (f *finding) doubt(reasons ...string) {
	for _, why := range reasons {
		if why != "" {
			f.doubted = true
			f.say(why)
		}
	}
}

func (f *finding) uncounted(err error) { f.doubt("There is no count: " + explain(err) + ".") }

func (f *finding) impact() *activity.Impact {
	f.Exact = f.Rows != nil && !f.doubted
	f.Note = strings.Join(f.notes, " ")
	return &f.Impact
}
