// Command demo shows writegate in front of a throwaway database: a read passes, a write is refused,
// and a second write waits for approval. With no terminal it approves that write itself, and ends.
//
// Usage: demo postgres|mysql. It runs the writegate binary that lies beside it.
package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/term"

	"writegate/classify"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := run(ctx); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
	fmt.Println("\nThe demo has stopped, and its database is deleted.")
}

func run(ctx context.Context) error {
	if len(os.Args) != 2 || !slices.Contains(testdb.Dialects, classify.Dialect(os.Args[1])) {
		return errors.New("name the database: postgres or mysql")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	t := &tour{binary: filepath.Join(filepath.Dir(self), "writegate"), password: rand.Text(), token: rand.Text()}

	fmt.Println("Starting a throwaway database with a sample shop, and writegate in front of it.")
	server, err := testdb.NewServer(classify.Dialect(os.Args[1]), testdb.Options{})
	if err != nil {
		return err
	}
	defer server.Close()
	db, err := server.Create(lab.Connection)
	if err != nil {
		return err
	}
	defer db.SQL.Close()
	t.proxy, err = lab.Prepare(t.binary, db,
		lab.Set("connections."+lab.Connection+".read_functions", nil),
		lab.Set("agents."+lab.ReadOnlyAgent, nil),
		lab.Set("agents."+lab.Agent+".password", t.password),
		lab.Set("operators."+lab.Operator+".token_sha256", fmt.Sprintf("%x", sha256.Sum256([]byte(t.token)))))
	if err != nil {
		return err
	}
	defer t.proxy.Close()
	if err := t.proxy.Launch(); err != nil {
		return err
	}
	if t.agent, err = testdb.Open(t.dsn()); err != nil {
		return err
	}
	defer t.agent.Close()
	if term.IsTerminal(int(os.Stdin.Fd())) {
		t.typed = typedLines()
	}
	return t.lead(ctx)
}

// typedLines is closed at the end of input.
func typedLines() <-chan string {
	lines := make(chan string)
	go func() {
		defer close(lines)
		for input := bufio.NewScanner(os.Stdin); input.Scan(); {
			lines <- input.Text()
		}
	}()
	return lines
}
