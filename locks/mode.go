package locks

import (
	"fmt"
	"slices"

	"writegate/classify"
)

// Mode says which writes run without asking while the lock is lifted.
type Mode string

// The modes.
const (
	Supervised      Mode = "supervised"
	AutoAcceptEdits Mode = "auto-accept-edits"
	FullAccess      Mode = "full-access"
)

// Modes lists the modes from narrowest to widest.
func Modes() []Mode { return []Mode{Supervised, AutoAcceptEdits, FullAccess} }

// ParseMode reads a mode's name.
func ParseMode(name string) (Mode, error) {
	if !slices.Contains(Modes(), Mode(name)) {
		return "", fmt.Errorf("%q is not a mode; use %s, %s or %s", name, Supervised, AutoAcceptEdits, FullAccess)
	}
	return Mode(name), nil
}

// Wider reports whether m lets more run than other does.
func (m Mode) Wider(other Mode) bool { return slices.Index(Modes(), m) > slices.Index(Modes(), other) }

// Runs reports whether a statement runs without asking. sweeping is its classify.NoWhere trait.
func (m Mode) Runs(kind classify.Kind, sweeping bool) bool {
	switch kind {
	case classify.Read:
		return true
	case classify.Edit:
		return m == FullAccess || m == AutoAcceptEdits && !sweeping
	case classify.Schema, classify.Unknown:
		return m == FullAccess
	default:
		return false
	}
}
