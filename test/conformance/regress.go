package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"writegate/classify"
	"writegate/internal/testdb"
)

// regress is PostgreSQL's regression files. They share one database, and build on those before them.
type regress struct {
	source *source
	groups [][]string
}

func newRegress(ctx context.Context, s *settings) (*regress, error) {
	source, err := fetchSource(ctx, s.cache)
	if err != nil {
		return nil, err
	}
	groups, err := source.schedule("regress/parallel_schedule")
	for i := range groups {
		groups[i] = slices.DeleteFunc(groups[i], func(name string) bool { return dialsElsewhere("regress", name) })
	}
	return &regress{source, groups}, err
}

func openRegress(ctx context.Context, s *settings) (*suite, error) {
	g, err := newRegress(ctx, s)
	if err != nil {
		return nil, err
	}
	return &suite{cases: slices.Concat(g.groups...), version: g.source.version, run: g.run}, nil
}

func (g *regress) run(ctx context.Context, r route, names []string, report func(string, result) error) error {
	server, err := testdb.NewServer(classify.Postgres, testdb.Options{})
	if err != nil {
		return err
	}
	defer server.Close()
	_, err = g.runOn(ctx, server, r, names, report)
	return err
}

// runOn makes the database, and runs the named files on the route. The files of earlier groups that
// are not named run directly, to make what the named ones need.
func (g *regress) runOn(ctx context.Context, server *testdb.Server, r route, names []string, report func(string, result) error) (*testdb.DB, error) {
	// Both psql and the server write files here.
	results := filepath.Join(server.Dir, "results")
	account, err := testdb.Unprivileged()
	if err != nil {
		return nil, err
	}
	if err := os.Mkdir(results, 0o755); err != nil {
		return nil, err
	}
	if err := testdb.HandOver(results, account); err != nil {
		return nil, err
	}
	db, err := createDatabase(ctx, server, "regression")
	if err != nil {
		return nil, err
	}
	at, stop, err := r.connect(ctx, db)
	if err != nil {
		return nil, err
	}
	defer stop()

	isNamed := func(name string) bool { return slices.Contains(names, name) }
	for i, group := range g.groups {
		if !slices.ContainsFunc(slices.Concat(g.groups[i+1:]...), isNamed) {
			group = slices.DeleteFunc(slices.Clone(group), func(name string) bool { return !isNamed(name) })
		}
		err := r.each(ctx, group, func(ctx context.Context, name string) error {
			if !isNamed(name) {
				_, err := g.psql(server, directEndpoint(db), name).run(ctx)
				return err
			}
			output, err := g.psql(server, at, name).run(ctx)
			if err != nil {
				return err
			}
			return report(name, g.source.judge("regress", name, output))
		})
		if err != nil {
			return nil, err
		}
	}
	return db, nil
}

func (g *regress) file(name string) string {
	return filepath.Join(g.source.tests, "regress/sql", name+".sql")
}

// psql runs a file as pg_regress does.
func (g *regress) psql(server *testdb.Server, at endpoint, name string) client {
	return client{
		args: []string{
			filepath.Join(g.source.installed, "bin/psql"), "--no-psqlrc", "--no-password", "--echo-all", "--quiet",
			"--set=HIDE_TABLEAM=on", "--set=HIDE_TOAST_COMPRESSION=on",
		},
		env: append(at.regressEnv("pg_regress/"+name),
			"PG_ABS_SRCDIR="+filepath.Join(g.source.tests, "regress"), "PG_ABS_BUILDDIR="+server.Dir,
			"PG_LIBDIR="+filepath.Join(g.source.tests, "lib"), "PG_DLSUFFIX=.so"),
		dir:   server.Dir,
		input: g.file(name),
	}
}
