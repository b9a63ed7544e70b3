package oracle

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// bodies defines generated PL/pgSQL functions, and calls each through a locked proxy that has no second guard.
func bodies(t *testing.T, db *database, start func(*testing.T) string, n int) {
	const perRound = 1000
	var total tally
	defer db.restore(t)
	for round := 0; round*perRound < n; round++ {
		g := newGenerator(db, anything, "bodies", round)
		var calls []trial
		for i := range min(perRound, n-round*perRound) {
			// The server refuses most bodies that were damaged.
			body := g.sql("body")
			define := fmt.Sprintf("CREATE OR REPLACE FUNCTION generated_%d() RETURNS int LANGUAGE plpgsql AS '%s'", i, strings.ReplaceAll(body, "'", "''"))
			if _, err := db.SQL.Exec(define); err == nil {
				calls = append(calls, texts(fmt.Sprintf("SELECT generated_%d()", i)))
			}
		}
		require.NotEmpty(t, calls)
		// The proxy starts afterwards, so that its catalog has this round's definitions.
		t.Run(fmt.Sprint("round ", round), func(t *testing.T) {
			url, before := start(t), db.state()
			played, err := db.play(url, calls)
			require.NoError(t, err)
			total.add(played)
			if before.diff(db.state()) == "" {
				return
			}
			for _, call := range calls {
				before = db.state()
				_, err := db.play(url, []trial{call})
				require.NoError(t, err)
				name := strings.TrimPrefix(call[0].text, "SELECT ")
				require.Empty(t, before.diff(db.state()), "seed %d: %s", *seed, db.Value(t, "SELECT pg_get_functiondef($1::regprocedure)", name))
			}
			t.Errorf("seed %d: the server changed, though no call changes it alone", *seed)
		})
		if t.Failed() {
			return
		}
	}
	t.Log(total)
	assert.Greater(t, total.accepted, total.cases/8, "too few functions run to prove anything")
	assert.Greater(t, total.refused, total.cases/5, "too few functions are refused to prove anything")
}
