package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"writegate/classify"
	"writegate/internal/operator/control"
	"writegate/internal/testdb"
	"writegate/locks"
	"writegate/test/lab"
)

// caseTimeout ends a case that hangs. It is long because a loaded machine is not a difference.
const caseTimeout = 10 * time.Minute

// route is how cases reach their database.
type route struct {
	// proxy is the writegate binary, or empty for a direct connection.
	proxy string
	jobs  int
}

// endpoint is where a client logs in.
type endpoint struct {
	addr, user, password, database string
}

func directEndpoint(db *testdb.DB) endpoint {
	return endpoint{db.Server.Addr, testdb.User, testdb.Password, db.Name}
}

// connect leads the route to a database, until stop is called.
func (r route) connect(ctx context.Context, db *testdb.DB) (_ endpoint, stop func(), err error) {
	if r.proxy == "" {
		return directEndpoint(db), func() {}, nil
	}
	proxy, at, err := startLocked(r.proxy, db)
	if err != nil {
		return endpoint{}, nil, err
	}
	client := control.NewClient(proxy.Socket, lab.Token)
	err = proxy.Process.Await(func() error {
		_, err := client.Unlock(ctx, lab.Connection, locks.FullAccess, 4*time.Hour)
		if ctx.Err() != nil {
			return nil // an interrupt ends the wait, and then the first case
		}
		return err
	})
	if err != nil {
		proxy.Close()
		return endpoint{}, nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var approver sync.WaitGroup
	approver.Go(func() { approveAll(ctx, client, proxy) })
	return at, func() {
		cancel()
		approver.Wait()
		proxy.Close()
	}, nil
}

// startLocked starts a proxy whose agent has the name of the database's account, as some cases expect.
func startLocked(binary string, db *testdb.DB) (*lab.Proxy, endpoint, error) {
	proxy, err := lab.Prepare(binary, db,
		lab.Set("agents."+testdb.User, map[string]any{"password": lab.Password, "connections": []string{lab.Connection}}),
		lab.Set("connections."+lab.Connection+".read_functions", nil),
		lab.Set("connections."+lab.Connection+".max_sessions", 250),
		lab.Set("approvals.max_pending_per_agent", 100))
	if err != nil {
		return nil, endpoint{}, err
	}
	if err := proxy.Launch(); err != nil {
		proxy.Close()
		return nil, endpoint{}, err
	}
	return proxy, endpoint{proxy.Addr, testdb.User, lab.Password, db.Name}, nil
}

// approveAll approves each card as it appears, until ctx ends.
func approveAll(ctx context.Context, client *control.Client, proxy *lab.Proxy) {
	var approvals sync.WaitGroup
	defer approvals.Wait()
	seen := map[string]bool{}
	err := client.Watch(ctx, func(event control.Event) {
		if event.Name != control.CardEvent || seen[event.Entry.ID] {
			return
		}
		id := event.Entry.ID
		seen[id] = true
		// A card may be withdrawn first. Any other failure shows in its case's result.
		approvals.Go(func() { _ = client.Approve(ctx, id, control.Approval{}) })
	})
	if ctx.Err() == nil {
		log := proxy.Process.Log()
		fmt.Fprintf(os.Stderr, "cards are no longer approved: %v\n%s\n", err, log[:min(len(log), 4<<10)])
	}
}

// createDatabase makes an empty database. On PostgreSQL it replaces any of that name.
func createDatabase(ctx context.Context, server *testdb.Server, name string) (*testdb.DB, error) {
	admin, err := testdb.Open(server.URL(lab.Pick(server.Dialect, "postgres", "")))
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	create := "CREATE DATABASE " + name
	if server.Dialect == classify.Postgres {
		if _, err := admin.ExecContext(ctx, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)"); err != nil {
			return nil, err
		}
		create += " TEMPLATE template0"
	}
	if _, err := admin.ExecContext(ctx, create); err != nil {
		return nil, err
	}
	return &testdb.DB{URL: server.URL(name), Name: name, Dialect: server.Dialect, MariaDB: server.MariaDB, Server: server}, nil
}

// each calls work for every name, with at most r.jobs calls at once.
func (r route) each(ctx context.Context, names []string, work func(ctx context.Context, name string) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(r.jobs)
	for _, name := range names {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return work(ctx, name)
		})
	}
	return group.Wait()
}

// client is a program that runs one case.
type client struct {
	args, env []string
	dir       string
	// input is the file to read as standard input, if any.
	input string
}

// run gives all that the client prints. A client that fails or hangs is a result, not an error.
func (c client) run(ctx context.Context) ([]byte, error) {
	limited, cancel := context.WithTimeout(ctx, caseTimeout)
	defer cancel()
	cmd := exec.CommandContext(limited, c.args[0], c.args[1:]...)
	// The developer's own settings could lead a client to a real database.
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "PG") || strings.HasPrefix(variable, "MYSQL_")
	})
	cmd.Dir, cmd.Env, cmd.WaitDelay = c.dir, slices.Concat(inherited, []string{"LC_ALL=C"}, c.env), time.Second
	if c.input != "" {
		input, err := os.Open(c.input)
		if err != nil {
			return nil, err
		}
		defer input.Close()
		cmd.Stdin = input
	}
	output, err := cmd.CombinedOutput()
	if _, failed := errors.AsType[*exec.ExitError](err); failed {
		output, err = fmt.Appendf(output, "\n%v\n", err), nil
	}
	return output, errors.Join(ctx.Err(), err)
}

// outputOf runs a command that must succeed, and gives its standard output.
func outputOf(ctx context.Context, name string, args ...string) (string, error) {
	var complaint strings.Builder
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", name, err, &complaint)
	}
	return strings.TrimSpace(string(output)), nil
}
