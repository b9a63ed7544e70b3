package postgres

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/audit"
	"writegate/internal/config"
	"writegate/internal/store"
	"writegate/internal/store/storetest"
	"writegate/internal/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var quiet = slog.New(slog.DiscardHandler)

// join opens a store as a new proxy would, with a state directory of its own.
func join(t *testing.T, db *testdb.DB) *Store {
	upstream, err := config.ParseUpstream(db.URL)
	require.NoError(t, err)
	trail, err := audit.Open(t.TempDir(), quiet)
	require.NoError(t, err)
	s, err := Open(t.Context(), upstream, trail.Chain, quiet)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = s.Close(), trail.Close() })
	require.NoError(t, s.lease.trouble())
	return s
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() store.Store {
		db := testdb.New(t, classify.Postgres)
		var last *Store
		return func() store.Store {
			if last != nil {
				require.NoError(t, last.Close())
			}
			last = join(t, db)
			return last
		}
	})
}

func TestLogins(t *testing.T) { storetest.Logins(t, join(t, testdb.New(t, classify.Postgres))) }
