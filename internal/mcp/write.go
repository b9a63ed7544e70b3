package mcp

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"

	"writegate/classify"
	"writegate/internal/agent"
	"writegate/internal/engine"
)

// maxPurposeBytes is the most that a card shows of a write's purpose.
const maxPurposeBytes = 2000

type writeInput struct {
	SQL     string `json:"sql" jsonschema:"One or more statements, separated by semicolons, with their values written out"`
	Purpose string `json:"purpose" jsonschema:"One sentence for the person who approves: what this changes, and why"`
}

func (s *server) write(ctx context.Context, in writeInput) (string, error) {
	sql := strings.TrimRight(in.SQL, "; \t\r\n")
	switch {
	case sql == "":
		return "", errors.New("nothing ran: sql is empty")
	case strings.TrimSpace(in.Purpose) == "":
		return "", errors.New("nothing ran: give a purpose, which the person who approves will read")
	case len(in.Purpose) > maxPurposeBytes:
		return "", fmt.Errorf("nothing ran: shorten the purpose to %d bytes", maxPurposeBytes)
	}
	return s.writes.join(ctx, sql, func(ctx context.Context) (string, error) {
		var out agent.Output
		// URL encoding leaves no quote, star, slash or backslash that could end the comment.
		if err := s.client.Write(ctx, &out, sql+"\n/*purpose='"+url.PathEscape(in.Purpose)+"'*/"); err != nil {
			return "", s.explainWrite(err, &out)
		}
		return "The SQL ran.\n" + out.String(), nil
	})
}

// explainWrite says what is known of a write that failed.
func (s *server) explainWrite(err error, out *agent.Output) error {
	_, sent := errors.AsType[*agent.Error](err)
	switch {
	case unreached(err):
		return fmt.Errorf("%w. Nothing ran. Try again, since each call connects anew; if it keeps failing, tell the user", err)
	case errors.Is(err, agent.ErrLeftOpen):
		return fmt.Errorf("%w. Each call has its own session: send BEGIN, the statements and COMMIT together", err)
	case !sent:
		return fmt.Errorf("the call broke off (%w), so it is not known whether the write ran. Check with read before you send it again", err)
	case len(out.Results) > 0 && out.Results[0].Summary != "" || len(out.Results) > 1:
		fate := "They were rolled back, except what the SQL had already committed"
		if s.client.Dialect() == classify.MySQL {
			fate = "They may stand, unless they were in a transaction that was still open. Check with read before you send them again"
		}
		return fmt.Errorf("%w\nEarlier statements of this call had run. %s. Their results were:\n%s", err, fate, out)
	case hasCode(err, engine.Locked) && strings.Contains(err.Error(), "writegate.request"):
		return fmt.Errorf("%w\nHere you ask with the request_access tool. Give this SQL as its plan", err)
	}
	return err
}

// writes are those under way, and those whose result no call has taken, by their SQL. A write may take
// longer than a call may, and a call that sends it again must not run it twice.
type writes struct {
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	bySQL map[string]*write
}

type write struct {
	cancel context.CancelFunc
	// done is closed once text and err are set.
	done chan struct{}
	text string
	err  error
}

func newWrites(ctx context.Context) *writes {
	w := &writes{bySQL: map[string]*write{}}
	w.ctx, w.stop = context.WithCancel(ctx)
	return w
}

// join waits for the write of this SQL, and starts it if there is none. The write goes on past the
// call's deadline, which the model is told. It is cancelled if the client cancels the call.
func (w *writes) join(call context.Context, sql string, run func(context.Context) (string, error)) (string, error) {
	one, started := w.find(sql, run)
	select {
	case <-one.done:
	case <-call.Done():
		if errors.Is(call.Err(), context.DeadlineExceeded) {
			return "", errors.New("the write has not finished: it is running, or waiting for a person, and may still take effect. " +
				"Call write again with exactly the same sql to go on waiting and get its result. It runs only once")
		}
		one.cancel()
		<-one.done
		if one.err == nil {
			// It ran all the same, and nobody has been told. The next call of this SQL is.
			return "", call.Err()
		}
	}
	w.forget(sql, one)
	if !started && one.err == nil {
		return "This is the result of your earlier call with the same sql, which was not run a second time.\n" + one.text, nil
	}
	return one.text, one.err
}

func (w *writes) find(sql string, run func(context.Context) (string, error)) (one *write, started bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if one := w.bySQL[sql]; one != nil {
		return one, false
	}
	ctx, cancel := context.WithCancel(w.ctx)
	one = &write{cancel: cancel, done: make(chan struct{})}
	w.bySQL[sql] = one
	w.running.Go(func() {
		defer close(one.done)
		defer cancel()
		one.text, one.err = run(ctx)
	})
	return one, true
}

func (w *writes) forget(sql string, one *write) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.bySQL[sql] == one {
		delete(w.bySQL, sql)
	}
}

func (w *writes) close() {
	w.stop()
	w.running.Wait()
}
