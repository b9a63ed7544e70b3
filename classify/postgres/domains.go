package postgres

import (
	"strings"

	"writegate/classify"
)

// The server runs a domain's checks when it reads a literal as an array, a row or a range that holds
// the domain. The text need not name the type, as in WHERE tags = '{a}', and PREPARE does it too.

// unifying are the built-ins that read one argument as the type, or the element type, of another.
var unifying = set("array_append array_prepend array_position array_positions array_remove array_replace lag lead width_bucket")

// isContainer reports whether a string token may spell an array, a row or a range.
func isContainer(literal string) bool {
	head, body, _ := splitString(literal)
	body = strings.TrimLeft(body, " \t\n\r\f\v'")
	return head[0]|0x20 == 'u' || strings.HasPrefix(body, "--") || body != "" && strings.IndexByte(`{([\`, body[0]) >= 0
}

// findRiskyDomains gives the domains whose checks are not proven to be reads.
func (c *classifier) findRiskyDomains() (risky []*dataType) {
	for i := range c.catalog.Types {
		if t := c.typeByID[c.catalog.Types[i].OID]; len(t.Checks) > 0 && c.isRisky(&t.object) {
			risky = append(risky, t)
		}
	}
	return risky
}

// useHeldDomains uses the risky domains that a statement's literals or parameters may be taken for.
func (w *walker) useHeldDomains() {
	if w.kind >= classify.Unknown || len(w.holds) == 0 || len(w.riskyDomains()) == 0 {
		return
	}
	held := w.builtFrom(w.holds...)
	var contained map[uint32]bool
	if w.bound {
		contained = w.insideContainers(held)
	}
	for _, t := range w.riskyDomains() {
		if held[t.OID] {
			w.usesValues = true
			if w.containers || contained[t.OID] {
				w.uses = append(w.uses, &t.object)
			}
		}
	}
}

// insideContainers gives the types within the arrays, ranges and nested rows among the held types.
// A parameter that is compared with such a column has the column's type, domains and all.
func (c *classifier) insideContainers(held map[uint32]bool) map[uint32]bool {
	var containers []uint32
	for oid := range held {
		for _, part := range c.typeByID[oid].Parts {
			if t := c.typeByID[part]; t != nil && !t.Domain {
				containers = append(containers, part)
			}
		}
	}
	return c.builtFrom(containers...)
}
