// Package roles says what an operator may do. It does no I/O: the control API enforces it.
package roles

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Role is a named set of rights.
type Role string

// The roles.
const (
	Viewer   Role = "viewer"
	Approver Role = "approver"
	Admin    Role = "admin"
)

// Right is one thing that a caller may do.
type Right string

// The rights.
const (
	// Look is to read the state, cards and the log, without any row's values.
	Look Right = "look"
	// Stop is to reject and to lock.
	Stop Right = "stop"
	// SeeRows is to see samples, kept rows and captured rows.
	SeeRows Right = "see_rows"
	// Approve is to approve a card once, unless it is an admin card, and to ask for an undo.
	Approve Right = "approve"
	// Lift is to lift a lock in supervised mode, for up to MaxLift.
	Lift Right = "lift"
	// Remove is to remove a rule or end a session.
	Remove Right = "remove"
	// Administer is everything else.
	Administer Right = "administer"
)

// MaxLift is the longest that a lock can be lifted for without Administer.
const MaxLift = 8 * time.Hour

var rights = map[Role][]Right{
	Viewer:   {Look, Stop},
	Approver: {Look, Stop, SeeRows, Approve, Lift},
	Admin:    {Look, Stop, SeeRows, Approve, Lift, Remove, Administer},
}

// Parse reads a role's name.
func Parse(name string) (Role, error) {
	if rights[Role(name)] == nil {
		return "", fmt.Errorf("%q is not a role; use viewer, approver or admin", name)
	}
	return Role(name), nil
}

// Grant is a role on some connections.
type Grant struct {
	// Role is Admin if it is empty.
	Role Role
	// Connections is nil for all of them.
	Connections []string
}

// Highest gives the highest role among some grants, on each connection that has that role. There must be one.
func Highest(grants []Grant) Grant {
	best := slices.MaxFunc(grants, func(a, b Grant) int { return len(a.rights()) - len(b.rights()) })
	var connections []string
	for _, grant := range grants {
		if grant.role() != best.role() {
			continue
		}
		if grant.Connections == nil {
			return grant
		}
		connections = append(connections, grant.Connections...)
	}
	slices.Sort(connections)
	return Grant{Role: best.role(), Connections: array(slices.Compact(connections))}
}

func array(names []string) []string { return append([]string{}, names...) }

func (g Grant) role() Role      { return cmp.Or(g.Role, Admin) }
func (g Grant) rights() []Right { return rights[g.role()] }

// To gives the grant to a person.
func (g Grant) To(name string) Operator {
	return Operator{Name: name, Role: g.role(), Connections: g.Connections, Rights: g.rights()}
}

// Operator is a caller of the control API. The zero Operator may do nothing.
type Operator struct {
	// Name and Role are empty for a caller with no token.
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Subject is the identity provider's id for the person, which stays the same when the name changes.
	Subject string `json:"-"`
	// Email is the person's address in the config, or the one that the identity provider vouches for. It may be empty.
	Email string `json:"-"`
	// Connections is nil for all of them.
	Connections []string `json:"connections"`
	Rights      []Right  `json:"may"`
}

// Tokenless is a caller on the control socket who gives no token.
func Tokenless(seesRows bool) Operator {
	if seesRows {
		return Operator{Rights: []Right{Look, Stop, SeeRows, Remove}}
	}
	return Operator{Rights: []Right{Look, Stop, Remove}}
}

// May reports whether the operator has a right. The zero Right is Administer.
func (o Operator) May(right Right) bool { return slices.Contains(o.Rights, cmp.Or(right, Administer)) }

// Covers reports whether the operator's rights reach a connection.
func (o Operator) Covers(connection string) bool {
	return o.Connections == nil || slices.Contains(o.Connections, connection)
}

// SeesEverything reports whether nothing need be kept from the operator.
func (o Operator) SeesEverything() bool { return o.Connections == nil && o.May(SeeRows) }
