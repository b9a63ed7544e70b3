package guard

import (
	"slices"

	"writegate/classify"
	"writegate/internal/engine"
)

const (
	fenceName = engine.SavepointPrefix + "fence"
	asideName = "writegate_aside"
	// takeSnapshot fixes the transaction's snapshot, if it has none. The server takes a transaction
	// that is read-only at that moment for one that will never write, and so does not give it the
	// protection of SERIALIZABLE. No snapshot may therefore be first taken in a read-only savepoint.
	takeSnapshot = "SELECT"
)

// fence is the state of the read-only savepoint in which a writable transaction's reads run.
type fence uint8

const (
	fenceDown fence = iota
	// fenceEarly was raised with no snapshot, which SET TRANSACTION and LOCK must be able to precede.
	// It serves only statements that take none.
	fenceEarly
	fenceUp
)

// snapshotless are the verbs of the reads that the server runs without a snapshot.
var snapshotless = []string{"SET", "RESET", "SHOW", "LOCK TABLE", "FETCH", "MOVE", "LISTEN", "UNLISTEN", "NOTIFY", "CHECKPOINT"}

// fenceFor is the fence that a step needs in a writable transaction.
func fenceFor(step Step) fence {
	switch {
	case step.Covered, controlsTransaction(step.Statement):
		return fenceDown
	case slices.Contains(snapshotless, step.Statement.Verb):
		return fenceEarly
	default:
		return fenceUp
	}
}

// moveFence gives the statements that raise or lower the fence. Releasing a savepoint restores
// write access, and portals and settings made inside it live on.
func (g *Guard) moveFence(to fence) (sql []string) {
	if to == g.fence || to == fenceEarly && g.fence == fenceUp {
		return nil
	}
	if g.fence != fenceDown {
		sql = append(sql, "RELEASE "+fenceName)
	}
	if to == fenceUp {
		sql = append(sql, takeSnapshot)
	}
	if to != fenceDown {
		sql = append(sql, "SAVEPOINT "+fenceName, "SET TRANSACTION READ ONLY")
	}
	g.fence = to
	return sql
}

// Aside gives the statements to run before and after a read of the proxy's own, so that it runs
// read-only and leaves the client's transaction as it was. The caller must run them or end the
// session. It gives none if the transaction has failed or cannot be stepped out of.
func (g *Guard) Aside(read *classify.Statement) (before, after []string) {
	switch {
	case g.status == InBlock:
		if g.Writable() && fenceFor(Step{Statement: read}) == fenceUp {
			before = g.moveFence(fenceUp)
		}
		return append(before, "SAVEPOINT "+asideName, "SET TRANSACTION READ ONLY"),
			[]string{"ROLLBACK TO " + asideName, "RELEASE " + asideName}
	case g.between():
		return []string{"BEGIN READ ONLY"}, []string{"ROLLBACK"}
	default:
		return nil, nil
	}
}
