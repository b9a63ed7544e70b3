package activity

import (
	"cmp"
	"strings"
)

// Ending says how a request stopped being a card. It completes "It ...", as in "was rejected by ops: wrong table".
func (e *Entry) Ending() string {
	switch {
	case e.Status == Rejected:
		text := "was rejected by " + cmp.Or(e.DecidedBy, "an operator")
		if e.Reason != "" && e.Reason != e.KindReason {
			text += ": " + e.Reason
		}
		return text
	case e.DecidedBy == "" && e.Status == Expired:
		return "expired"
	case e.DecidedBy == "":
		return "ended as " + string(e.Status)
	}
	text := "was approved by " + e.DecidedBy
	if e.Original != nil {
		text += ", with an edit"
	}
	if e.Status != Approved {
		text += " (" + strings.ReplaceAll(cmp.Or(string(e.Outcome), string(e.Status)), "_", " ") + ")"
	}
	return text
}
