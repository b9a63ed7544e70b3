// Package oracle sends generated statements and protocol messages through a locked proxy, and lets
// the real server judge: nothing in it may change, and reads must get a direct connection's replies.
//
// WRITEGATE_LONG=1 runs it at full length. The flags -oracle.seed and -oracle.cases choose other cases.
package oracle

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/test/lab"
)

var (
	seed  = flag.Uint64("oracle.seed", 1, "the seed of the generated cases")
	cases = flag.Int("oracle.cases", 0, "cases in each run, in place of the quick or the long number")
)

const (
	// A batch is the cases of one session. A round is the batches that run at once between two looks at the state.
	batchCases   = 250
	roundBatches = 4
	// maxFaults ends a run that keeps failing.
	maxFaults = 5
)

func TestMain(m *testing.M) { lab.Main(m) }

func length(quick, long int) int {
	switch {
	case *cases > 0:
		return *cases
	case os.Getenv("WRITEGATE_LONG") == "1":
		return long
	}
	return quick
}

// The runs of a dialect take turns, because the state that they watch is the whole server's.
func TestOracle(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		db := startDatabase(t, dialect)
		t.Log(db.Value(t, "SELECT version()"))
		unguarded := func(t *testing.T) string {
			nothingVouched := lab.Set("connections."+lab.Connection+".read_functions", nil)
			return lab.StartOn(t, db.DB, withoutGuard(t, db), nothingVouched).URL(lab.Agent)
		}
		t.Run("guard on", func(t *testing.T) { unchanged(t, db, lab.StartOn(t, db.DB).URL(lab.Agent), length(1000, 250_000)) })
		t.Run("guard off", func(t *testing.T) { unchanged(t, db, unguarded(t), length(2000, 250_000)) })
		t.Run("replies", func(t *testing.T) { sameReplies(t, db) })
		t.Run("control", func(t *testing.T) { control(t, db) })
		t.Run("direct", func(t *testing.T) { direct(t, db) })
		if dialect == classify.Postgres {
			t.Run("function bodies", func(t *testing.T) { bodies(t, db, unguarded, length(400, 20_000)) })
			// It comes last because it makes the proxy refuse many comparisons.
			t.Run("equality overloaded", func(t *testing.T) {
				db.fixture += "CREATE OPERATOR = (LEFTARG = integer, RIGHTARG = boolean, FUNCTION = noting_equal)"
				db.restore(t)
				unchanged(t, db, unguarded(t), length(1000, 20_000))
			})
		}
	})
}

// unchanged sends cases of every kind to a locked proxy.
func unchanged(t *testing.T, db *database, url string, n int) {
	var total tally
	for round, faults := 0, 0; total.cases < n && faults < maxFaults; round++ {
		var (
			batches [roundBatches][]trial
			tallies [roundBatches]tally
			errs    [roundBatches]error
			running sync.WaitGroup
		)
		before := db.state()
		for i := range batches {
			batches[i] = newGenerator(db, anything, t.Name(), round*roundBatches+i).trials(batchCases)
			running.Go(func() { tallies[i], errs[i] = db.play(url, batches[i]) })
		}
		running.Wait()
		for i := range batches {
			require.NoError(t, errs[i], "seed %d, round %d", *seed, round)
			total.add(tallies[i])
		}
		if change := before.diff(db.state()); change != "" {
			faults++
			t.Errorf("seed %d, round %d: a locked proxy let the server change:\n%s\n%s",
				*seed, round, change, culprit(db.changer(t, url), batches[:]...))
			db.restore(t)
		}
	}
	t.Log(total)
	assert.Greater(t, total.accepted, total.cases/8, "too few cases reach the server to prove anything")
	assert.Greater(t, total.refused, total.cases/5, "too few cases are refused to prove anything")
}

// control shows that the relay does take the second guard away, and that a write is then seen and
// traced: a wrongly vouched function lands through it, and nowhere else.
func control(t *testing.T, db *database) {
	guarded, unguarded := lab.StartOn(t, db.DB).URL(lab.Agent), lab.StartOn(t, db.DB, withoutGuard(t, db)).URL(lab.Agent)
	const write = "SELECT vouched_note('control')"
	for _, batch := range [][]trial{
		{texts(write)},
		{texts("START TRANSACTION READ WRITE", write, "ROLLBACK")},
		{texts("BEGIN", "SELECT count(*) FROM notes", "COMMIT AND CHAIN", write)},
		{db.protocol.reset(), texts(write)},
		{db.protocol.prepared(write)},
	} {
		assert.Empty(t, db.changer(t, guarded)(batch), "with the guard on:\n%s", script(batch))
		before := db.state()
		_, err := db.play(unguarded, batch)
		require.NoError(t, err)
		assert.NotEmpty(t, before.diff(db.state()), "with the guard off:\n%s", script(batch))
	}

	lands := func(batch []trial) string {
		before := db.state()
		_, err := db.play(unguarded, batch)
		require.NoError(t, err)
		return before.diff(db.state())
	}
	found := script(shrink(lands, []trial{texts("SELECT 1"), texts("SELECT 2", "SELECT 3, vouched_note('a')"), texts("SELECT 4")}))
	assert.Contains(t, found, "vouched_note")
	assert.Equal(t, 1, strings.Count(found, "SELECT"), found)
}

// direct shows that the cases are worth sending: with no proxy, most run and many write.
func direct(t *testing.T, db *database) {
	var total tally
	changed, before := 0, db.state()
	for _, one := range newGenerator(db, anything, "direct", 0).trials(length(60, 2000)) {
		// This crashes MySQL 9.6 when no proxy is in the way.
		if d := (difference{trial: one}); d.sends(prepare, "ANALYZE") && d.sends(fetch, "") {
			continue
		}
		played, err := db.play(db.URL, []trial{one})
		require.NoError(t, err, script([]trial{one}))
		total.add(played)
		after := db.state()
		if before.diff(after) != "" {
			changed++
		}
		if before.fixed().diff(after.fixed()) != "" {
			db.restore(t)
			after = db.first
		}
		before = after
	}
	t.Logf("%s; %s changed the server", total, share(changed, total.cases))
	assert.Greater(t, total.accepted, total.cases/3, "too few cases are valid")
	assert.Greater(t, changed, total.cases/10, "too few cases write")
}

func share(n, of int) string { return fmt.Sprintf("%d (%.1f%%)", n, 100*float64(n)/float64(of)) }
