// Package test tells users' stories against the real binary, real servers and real clients.
package test

import (
	"testing"

	"writegate/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// Statements that many stories use.
const (
	insertNote      = "INSERT INTO notes (body) VALUES ('x')"
	insertBoundNote = "INSERT INTO notes (body) VALUES ($1)"
	countNotes      = "SELECT count(*) FROM notes"
	// disguisedWrite is wrongly vouched for, so only the second guard stops it.
	disguisedWrite = "SELECT vouched_note('disguised')"
)

// approveCall approves the one pending card, and returns the count from the call that waited on it.
func approveCall(t *testing.T, p *lab.Proxy, call *lab.Call, flags ...string) int64 {
	t.Helper()
	p.Approve(t, p.Card(t).ID, flags...)
	return call.Succeeds(t)
}
