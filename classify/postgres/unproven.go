package postgres

import (
	"cmp"
	"slices"
	"strings"

	"writegate/classify"
)

// Unproven is a function whose calls are Unknown.
type Unproven struct {
	// Name is spelled as read_functions takes it.
	Name string
	// Reason completes "It ...".
	Reason string
}

// UnprovenFunctions judges every function that the account could call, and lists by name those that
// are Unknown. It leaves out procedures, triggers and the functions of extensions.
func UnprovenFunctions(catalog *Catalog, vouched classify.Vouched) (list []Unproven) {
	c := newClassifier(catalog, vouched)
	for _, f := range c.functionByID {
		if f.Procedure || f.Trigger || f.Hidden || f.Extension != "" || isTemporary(f.Schema) {
			continue
		}
		w := walker{classifier: c, evaluates: true}
		w.use(&f.object)
		if w.resolve(); w.kind == classify.Unknown {
			list = append(list, Unproven{spell(f.Schema, f.Name), cmp.Or(w.cause, strings.TrimPrefix(w.reason, f.use+", which "))})
		}
	}
	slices.SortFunc(list, func(a, b Unproven) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Reason, b.Reason)) })
	return slices.Compact(list)
}
