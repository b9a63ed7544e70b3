package control

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/config"
	"writegate/internal/operator/history"
	"writegate/internal/store/sqlite"
	"writegate/internal/store/storetest"
	"writegate/locks"
)

const goodToken = "the-token-of-ops"

// fake is a Backend that writes down what it is asked to do.
type fake struct {
	history   *history.History
	changed   chan struct{}
	listeners atomic.Int32

	mu    sync.Mutex
	calls []string
	cards []activity.Entry
}

// shortDir is a temporary directory whose path is short enough for a socket on any system.
func shortDir(t *testing.T) string {
	dir, err := os.MkdirTemp("/tmp", "control")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func newFake(t *testing.T) *fake {
	dir, quiet := t.TempDir(), slog.New(slog.DiscardHandler)
	trail, err := audit.Open(dir, quiet)
	require.NoError(t, err)
	requests, err := sqlite.Open(t.Context(), dir, trail.Chain, quiet)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = requests.Close(), trail.Close() })
	return &fake{history: &history.History{Requests: requests, Rows: requests, Reads: trail}, changed: make(chan struct{}, 1), cards: []activity.Entry{{ID: "abc123", Status: activity.Pending}}}
}

// listen serves a handler on a real control socket, and returns the socket's path.
func listen(t *testing.T, handler http.Handler) string {
	dir := shortDir(t)
	listener, err := Listen(dir)
	require.NoError(t, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return SocketPath(dir)
}

func (f *fake) note(format string, args ...any) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, fmt.Sprintf(format, args...))
	return nil
}

func (f *fake) noted() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.calls)
}

func (f *fake) hold(cards ...activity.Entry) {
	f.mu.Lock()
	f.cards = cards
	f.mu.Unlock()
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

func (f *fake) Config() *config.Config {
	return &config.Config{Operators: map[string]config.Operator{"ops": {TokenSHA256: config.HashToken(goodToken)}}}
}

func (f *fake) Connections() []Connection { return []Connection{{Name: "shop", Locked: true}} }
func (f *fake) Sessions() []Session       { return nil }
func (f *fake) History() *history.History { return f.history }

// record stores an entry in place of any with its id.
func (f *fake) record(t *testing.T, entry activity.Entry) {
	request := &approvals.Request{Entry: entry}
	if before, err := f.history.Requests.Head(t.Context(), entry.ID); err == nil {
		request.Version = before.Version
	}
	storetest.Put(t, f.history.Requests, request)
}

func (f *fake) Unlock(operator, name string, how Unlocking) error {
	return f.note("%s: unlock %s %s %s", operator, name, how.Mode, how.Duration)
}

func (f *fake) Revoke(operator, name, id string) error {
	return f.note("%s: revoke %s %s", operator, name, id)
}

func (f *fake) Lock(operator, name string) error { return f.note("%s: lock %q", operator, name) }

func (f *fake) SetMode(operator, name string, mode locks.Mode) error {
	return f.note("%s: mode %s %s", operator, name, mode)
}

func (f *fake) RemoveRule(operator, name, id string) error {
	return f.note("%s: remove %s %s", operator, name, id)
}

func (f *fake) EndSession(operator string, id uint64) error {
	return f.note("%s: end %d", operator, id)
}

func (f *fake) Pending() []activity.Entry {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.cards
}

func (f *fake) Preview(operator, id, sql string) (activity.Entry, error) {
	return activity.Entry{ID: id, Editable: sql}, f.note("%s: preview edit=%d", operator, len(sql))
}

func (f *fake) Decide(id string, d approvals.Decision) error {
	switch {
	case id != "abc123":
		return approvals.ErrNotPending
	case d.SQL == "typo":
		return fmt.Errorf("the edit %q does not parse", d.SQL)
	case d.Approve:
		return f.note("%s: approve always=%t edit=%d bounded=%t", d.Operator, d.Always, len(d.SQL), d.MaxRows != nil)
	default:
		return f.note("%s: reject %q", d.Operator, d.Reason)
	}
}

func (f *fake) Classify(_, sql string) (*classify.Verdict, error) {
	return &classify.Verdict{Kind: classify.Edit, Statements: []classify.Statement{{End: len(sql), Kind: classify.Edit}}}, nil
}

func (f *fake) Changes() (<-chan struct{}, func()) {
	f.listeners.Add(1)
	return f.changed, func() { f.listeners.Add(-1) }
}

func (f *fake) Undo(_ context.Context, _ string, asked activity.Undo) (activity.Entry, error) {
	return activity.Entry{Undo: &asked}, nil
}
