package main

import (
	"context"
	"path/filepath"
	"slices"

	"writegate/classify"
	"writegate/internal/testdb"
)

// isolation is PostgreSQL's isolation specs, which interleave the steps of several sessions.
type isolation struct{ source *source }

func openIsolation(ctx context.Context, s *settings) (*suite, error) {
	source, err := fetchSource(ctx, s.cache)
	if err != nil {
		return nil, err
	}
	groups, err := source.schedule("isolation/isolation_schedule")
	return &suite{cases: slices.Concat(groups...), version: source.version, run: isolation{source}.run, independent: true}, err
}

// run gives each job a server of its own, because the specs name their database and some create roles.
func (i isolation) run(ctx context.Context, r route, names []string, report func(string, result) error) error {
	idle := make(chan *testdb.Server, r.jobs)
	defer func() {
		close(idle)
		for server := range idle {
			server.Close()
		}
	}()
	return r.each(ctx, names, func(ctx context.Context, name string) (err error) {
		var server *testdb.Server
		select {
		case server = <-idle:
		default:
			if server, err = testdb.NewServer(classify.Postgres, testdb.Options{}); err != nil {
				return err
			}
		}
		defer func() { idle <- server }()
		output, err := i.runSpec(ctx, r, server, name)
		if err != nil {
			return err
		}
		return report(name, i.source.judge("isolation", name, output))
	})
}

// runSpec starts from an empty database, because a spec that fails leaves its tables behind.
func (i isolation) runSpec(ctx context.Context, r route, server *testdb.Server, name string) ([]byte, error) {
	db, err := createDatabase(ctx, server, "isolation_regression")
	if err != nil {
		return nil, err
	}
	at, stop, err := r.connect(ctx, db)
	if err != nil {
		return nil, err
	}
	defer stop()
	return client{
		args: []string{filepath.Join(i.source.installed, "lib/pgxs/src/test/isolation/isolationtester"), "dbname=" + db.Name},
		// The tester cancels a step that has waited for twice this many seconds.
		env:   append(at.regressEnv("isolation/"+name), "PG_TEST_TIMEOUT_DEFAULT=20"),
		input: filepath.Join(i.source.tests, "isolation/specs", name+".spec"),
	}.run(ctx)
}
