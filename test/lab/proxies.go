package lab

import (
	"testing"

	"writegate/classify"
	"writegate/internal/testdb"
)

// NewStore makes a database for proxies to share, on a server of the test's own.
func NewStore(t testing.TB) *testdb.DB {
	t.Helper()
	return testdb.Private(t, classify.Postgres, testdb.Options{})
}

// StartTeam runs n proxies in front of one fresh database, with one store.
func StartTeam(t testing.TB, dialect classify.Dialect, n int, storeURL string, options ...Option) []*Proxy {
	t.Helper()
	db, team := testdb.New(t, dialect), make([]*Proxy, n)
	for i := range team {
		team[i] = StartOn(t, db, append([]Option{Set("store", storeURL)}, options...)...)
	}
	return team
}
