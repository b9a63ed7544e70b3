package faults

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/operator/control"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// Each of a crowd's writes adds one note, whose text is unique and tells the operator what to do.
const (
	toApprove = "approve"
	toReject  = "reject"
	// toIgnore gets no answer, and its client soon leaves.
	toIgnore = "ignore"
)

var notePattern = regexp.MustCompile(`(approve|reject|ignore)-\d+`)

func noteOf(entry *activity.Entry) string {
	for _, statement := range entry.Statements {
		if len(statement.Params) > 0 {
			return notePattern.FindString(*statement.Params[0])
		}
		if note := notePattern.FindString(statement.SQL); note != "" {
			return note
		}
	}
	return ""
}

// crowd is agents who read and write, and an operator who decides. They come back after any failure.
type crowd struct {
	t    *testing.T
	p    *lab.Proxy
	pool *sql.DB

	stopped chan struct{}
	members sync.WaitGroup
	seeds   uint64

	notes, reads, commits atomic.Int64
	// spurned counts the writes that were denied although the operator approves their kind.
	spurned atomic.Int64
	// failures counts what a healthy proxy never does to a client, and failure is the latest.
	failures atomic.Int64
	failure  atomic.Pointer[error]
	// told maps a note to whether its client was told that it committed, or that it did not.
	told sync.Map
}

// roomForAll keeps a crowd's writes from being declined.
var roomForAll = lab.Set("approvals.max_pending_per_agent", 100)

func newCrowd(t *testing.T, p *lab.Proxy) *crowd {
	pool, err := testdb.Open(p.URL(lab.Agent))
	require.NoError(t, err)
	pool.SetMaxIdleConns(0)
	c := &crowd{t: t, p: p, pool: pool, stopped: make(chan struct{})}
	t.Cleanup(func() {
		c.stop()
		pool.Close()
	})
	return c
}

// stop waits for the calls in progress. Members may be started again afterwards.
func (c *crowd) stop() {
	close(c.stopped)
	c.members.Wait()
	c.stopped = make(chan struct{})
}

// rest pauses for pace on average, and reports whether to go on.
func (c *crowd) rest(random *rand.Rand, pace time.Duration) bool {
	select {
	case <-c.stopped:
		return false
	case <-time.After(time.Duration(random.Int64N(int64(2 * pace)))):
		return true
	}
}

func (c *crowd) join(member func(random *rand.Rand)) {
	c.seeds++
	random := rand.New(rand.NewPCG(c.seeds, 0))
	c.members.Go(func() { member(random) })
}

var errHungUp = errors.New("the client hung up on purpose")

// agents starts n clients that repeat a step, with a new session after a failure and now and then.
func (c *crowd) agents(n int, pace time.Duration, step func(context.Context, *rand.Rand, *sql.Conn) error) {
	for range n {
		c.join(func(random *rand.Rand) {
			for going := true; going && c.rest(random, 20*time.Millisecond); {
				conn, err := c.pool.Conn(c.t.Context())
				if err == nil {
					for left := 1 + random.IntN(100); err == nil && left > 0; left-- {
						if going = c.rest(random, pace); !going {
							break
						}
						ctx, cancel := context.WithTimeout(c.t.Context(), lab.Patience)
						err = step(ctx, random, conn)
						assert.NotErrorIs(c.t, ctx.Err(), context.DeadlineExceeded, "a call hung")
						cancel()
					}
					conn.Close()
				}
				if err != nil && !errors.Is(err, errHungUp) {
					c.failure.Store(&err)
					c.failures.Add(1)
				}
			}
		})
	}
}

func (c *crowd) read(ctx context.Context, random *rand.Rand, conn *sql.Conn) error {
	want, got := 1+random.IntN(10), 0
	query, args := fmt.Sprintf("SELECT count(*) FROM orders WHERE id <= %d", want), []any{}
	if random.IntN(2) == 0 {
		query, args = "SELECT count(*) FROM orders WHERE id <= "+c.placeholder(), []any{want}
	}
	if err := conn.QueryRowContext(ctx, query, args...).Scan(&got); err != nil {
		return err
	}
	assert.Equal(c.t, want, got)
	c.reads.Add(1)
	return nil
}

func (c *crowd) placeholder() string { return lab.Pick(c.p.DB.Dialect, "$1", "?") }

// write sends one note: as a literal or a value, and alone or in a transaction that may be rolled back.
func (c *crowd) write(ctx context.Context, random *rand.Rand, conn *sql.Conn) error {
	intent := []string{toApprove, toApprove, toApprove, toApprove, toApprove, toReject, toReject, toIgnore}[random.IntN(8)]
	note := fmt.Sprintf("%s-%d", intent, c.notes.Add(1))
	query, args := "INSERT INTO notes (body) VALUES ('"+note+"')", []any{}
	if random.IntN(2) == 0 {
		query, args = "INSERT INTO notes (body) VALUES ("+c.placeholder()+")", []any{note}
	}
	ending := []string{"", "", "COMMIT", "COMMIT", "ROLLBACK"}[random.IntN(5)]
	if ending != "" {
		if _, err := conn.ExecContext(ctx, "BEGIN"); err != nil {
			return err
		}
	}
	if intent == toIgnore {
		brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		defer cancel()
		_, err := conn.ExecContext(brief, query, args...)
		assert.Error(c.t, err, note)
		return errHungUp
	}
	_, err := conn.ExecContext(ctx, query, args...)
	if err == nil && ending != "" {
		_, err = conn.ExecContext(ctx, ending)
	}
	switch {
	case err == nil && ending != "ROLLBACK":
		c.told.Store(note, true)
		c.commits.Add(1)
	case err == nil:
		c.told.Store(note, false)
	case hasCode(err, engine.Rejected), hasCode(err, engine.Locked):
		if intent == toApprove {
			c.spurned.Add(1)
		}
		c.told.Store(note, false)
		_, err = conn.ExecContext(ctx, "ROLLBACK")
	}
	return err
}

func hasCode(err error, code engine.Code) bool {
	if denial, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return denial.Number == code.MySQL
	}
	denial, ok := errors.AsType[*pgconn.PgError](err)
	return ok && denial.Code == code.SQLState
}

// operator starts to decide on cards. A call fails when the proxy or the card has gone, and what
// came of each is the audit's to find.
func (c *crowd) operator(pace time.Duration) {
	api, ctx := operatorOf(c.p), c.t.Context()
	c.join(func(random *rand.Rand) {
		for going := true; ctx.Err() == nil; {
			going = going && c.rest(random, pace)
			if !going && c.pool.Stats().InUse == 0 {
				return
			}
			cards, _ := api.Pending(ctx)
			for _, card := range cards {
				switch intent, _, _ := strings.Cut(noteOf(&card), "-"); intent {
				case toApprove:
					_ = api.Approve(ctx, card.ID, control.Approval{})
				case toReject:
					_ = api.Reject(ctx, card.ID, "")
				}
			}
			if !going {
				time.Sleep(pace)
			}
		}
	})
}

// await waits until n more writes have committed.
func (c *crowd) await(n int) {
	c.t.Helper()
	goal := c.commits.Load() + int64(n)
	lab.Until(c.t, "writes to commit", func() bool { return c.commits.Load() >= goal })
}

func (c *crowd) requireUndisturbed() {
	c.t.Helper()
	if err := c.failure.Load(); err != nil {
		require.NoError(c.t, *err, "the last of %d failures", c.failures.Load())
	}
	require.Zero(c.t, c.spurned.Load(), "approved writes were denied")
}
