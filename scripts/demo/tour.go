package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"text/tabwriter"
	"time"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

const (
	read        = "SELECT id, total, status FROM orders WHERE customer_id = 1 ORDER BY id"
	rashWrite   = "DELETE FROM orders"
	mistake     = "UPDATE orders SET total = 0"
	carefulEdit = "UPDATE orders SET status = 'shipped' WHERE customer_id = 1 AND status = 'paid'"
)

// tour plays the agent, and leads the visitor through the operator's part.
type tour struct {
	binary, password, token string
	proxy                   *lab.Proxy
	agent                   *sql.DB
	// typed is nil when there is no terminal.
	typed <-chan string
}

func (t *tour) dsn() string {
	return testdb.URL(t.proxy.DB.Dialect, lab.Agent, t.password, t.proxy.Addr, t.proxy.DB.Name)
}

func (t *tour) lead(ctx context.Context) error {
	fmt.Println("\n1. The connection starts locked. A read passes.")
	if err := t.showOrders(ctx); err != nil {
		return err
	}

	fmt.Printf("\n2. A write never reaches the database.\n\n   agent> %s\n", rashWrite)
	_, err := t.agent.ExecContext(ctx, rashWrite)
	if err == nil || !strings.Contains(err.Error(), "writegate:") {
		return errors.Join(errors.New("writegate did not refuse the write"), err)
	}
	fmt.Printf("   %v\n", err)
	t.showAddresses()

	fmt.Println("\n3. With the lock lifted, each write waits for an operator.")
	if t.typed != nil {
		fmt.Print("   You are the operator. Press Enter to lift the lock, or Ctrl-C to stop. ")
		select {
		case _, more := <-t.typed:
			if !more {
				return nil
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := t.operate(ctx, "unlock", lab.Connection, "--for", "15m", "--yes"); err != nil {
		return err
	}
	if err := t.holdWrite(ctx); err != nil {
		return err
	}
	if err := t.showOrders(ctx); err != nil {
		return err
	}

	fmt.Println("\n4. All of it is on record.")
	if err := t.operate(ctx, "activity"); err != nil {
		return err
	}

	fmt.Println("\n5. An operator may approve the wrong thing. That can be undone.")
	if t.typed != nil {
		fmt.Print("   Press Enter to see a mistake and its undo. ")
		select {
		case <-t.typed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := t.undoMistake(ctx); err != nil || t.typed == nil {
		return err
	}
	fmt.Println("\nThe lock stays lifted for 15 minutes. Send writes of your own from another terminal.")
	t.showAddresses()
	fmt.Println("\nPress Ctrl-C to stop the demo and delete its database.")
	<-ctx.Done()
	return nil
}

func (t *tour) showOrders(ctx context.Context) error {
	fmt.Printf("\n   agent> %s\n", read)
	rows, err := t.agent.QueryContext(ctx, read)
	if err != nil {
		return err
	}
	orders, err := testdb.Text(rows)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "   id\ttotal\tstatus")
	for _, order := range orders {
		fmt.Fprintln(table, "   "+strings.Join(order, "\t"))
	}
	return table.Flush()
}

func (t *tour) showAddresses() {
	db := t.proxy.DB
	client, args := "psql", t.dsn()
	if db.Dialect == classify.MySQL {
		host, port, _ := net.SplitHostPort(t.proxy.Addr)
		client, args = "mysql", fmt.Sprintf("-h %s -P %s -u %s -p%s %s", host, port, lab.Agent, t.password, db.Name)
		if db.MariaDB {
			client = "mariadb"
		}
	}
	if path, err := testdb.Find(client); err == nil {
		client = path
	}
	fmt.Printf(`
   The agent's DSN   %s
   A shell as it     %s %s
   Web console       http://%s
   Operator's token  %s
   Commands          export WRITEGATE_SOCKET=%s WRITEGATE_TOKEN=%[5]s
                     %[7]s watch
`, t.dsn(), client, args, t.proxy.ConsoleAddr, t.token, t.proxy.Socket, t.binary)
}

// holdWrite sends a write, shows its card, and waits for a decision made here or anywhere else.
func (t *tour) holdWrite(ctx context.Context) error {
	fmt.Printf("\n   agent> %s\n   The agent's call blocks.\n", carefulEdit)
	var result sql.Result
	returned := make(chan error, 1)
	go func() {
		var err error
		result, err = t.agent.ExecContext(ctx, carefulEdit)
		returned <- err
	}()
	id, err := t.awaitCard(ctx, carefulEdit)
	if err != nil {
		return err
	}
	if err := t.operate(ctx, "show", id); err != nil {
		return err
	}

	const question = "\n   Type y to approve or n to reject, then Enter. Or decide in the web console. "
	if t.typed != nil {
		fmt.Print(question)
	} else if err := t.operate(ctx, "approve", id); err != nil {
		return err
	}
	for typed := t.typed; ; {
		select {
		case denial := <-returned:
			if denial != nil {
				fmt.Printf("\n   The agent's call fails: %v\n", denial)
				return ctx.Err()
			}
			rows, err := result.RowsAffected()
			fmt.Printf("\n   The agent's call returns: %d rows changed.\n", rows)
			return err
		case line, more := <-typed:
			verb := map[string]string{"y": "approve", "yes": "approve", "n": "reject", "no": "reject"}[strings.ToLower(strings.TrimSpace(line))]
			if !more {
				verb = "reject"
			}
			if verb == "" {
				fmt.Print(question)
				continue
			}
			if err := t.operate(ctx, verb, id); err != nil {
				return err
			}
			typed = nil
		}
	}
}

// undoMistake approves a write that forgot its WHERE, and then takes it back.
func (t *tour) undoMistake(ctx context.Context) error {
	fmt.Printf("\n   agent> %s\n", mistake)
	returned := make(chan error, 1)
	go func() {
		_, err := t.agent.ExecContext(ctx, mistake)
		returned <- err
	}()
	write, err := t.awaitCard(ctx, mistake)
	if err != nil {
		return err
	}
	if err := t.operate(ctx, "approve", write); err != nil {
		return err
	}
	if err := errors.Join(<-returned, t.showOrders(ctx)); err != nil {
		return err
	}
	if err := t.operate(ctx, "undo", write); err != nil {
		return err
	}
	undo, err := t.awaitCard(ctx, "-- restore")
	if err != nil {
		return err
	}
	if err := t.operate(ctx, "approve", undo); err != nil {
		return err
	}
	return t.showOrders(ctx)
}

// awaitCard waits for the card whose SQL has a start, and for its impact.
func (t *tour) awaitCard(ctx context.Context, start string) (id string, err error) {
	for deadline := time.Now().Add(lab.Patience); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		output, err := t.command(ctx, "pending", "--json").Output()
		if err != nil {
			return "", err
		}
		var cards []activity.Entry
		if err := json.Unmarshal(output, &cards); err != nil {
			return "", err
		}
		for _, card := range cards {
			if len(card.Statements) > 0 && strings.HasPrefix(card.Statements[0].SQL, start) && card.Statements[0].Impact != nil {
				return card.ID, nil
			}
		}
	}
	return "", errors.New("the write's card did not appear")
}

func (t *tour) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, t.binary, args...)
	cmd.Env = append(os.Environ(), "WRITEGATE_SOCKET="+t.proxy.Socket, "WRITEGATE_TOKEN="+t.token)
	cmd.Stderr = os.Stderr
	return cmd
}

// operate runs an operator's command in plain sight.
func (t *tour) operate(ctx context.Context, args ...string) error {
	fmt.Printf("\n$ writegate %s\n", strings.Join(args, " "))
	cmd := t.command(ctx, args...)
	cmd.Stdout = os.Stdout
	return cmd.Run()
}
