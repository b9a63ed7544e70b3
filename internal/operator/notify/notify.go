// Package notify tells webhooks and Slack of held requests, their endings, and changes of a lock.
// It never makes its caller wait, and a message has no SQL unless its receiver asks for it.
package notify

import (
	"context"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"writegate/internal/activity"
	"writegate/internal/config"
	"writegate/locks"
)

// Notifier sends to every configured receiver. It is safe for concurrent use.
type Notifier struct {
	logger *slog.Logger
	failed func(connection string)
	// retries is how a delivery is repeated. Tests shorten it.
	retries retries

	ctx     context.Context
	abort   func()
	workers sync.WaitGroup

	mu        sync.Mutex
	receivers []*receiver
	console   string
	closed    bool
}

// New makes a notifier with no receivers. failed is called for each message that is dropped or given
// up on, and must not block.
func New(logger *slog.Logger, failed func(connection string)) *Notifier {
	ctx, abort := context.WithCancel(context.Background())
	return &Notifier{logger: logger, failed: failed, retries: retries{first: time.Second, tries: 5}, ctx: ctx, abort: abort}
}

// Configure sets the receivers, at the start and at each reload. One that is unchanged keeps its
// queue. One that is gone is sent nothing more.
func (n *Notifier) Configure(c *config.Config) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return
	}
	old := n.receivers
	n.receivers, n.console = nil, c.ConsoleLink()
	for _, want := range c.Notify {
		if i := slices.IndexFunc(old, func(r *receiver) bool { return reflect.DeepEqual(r.Receiver, want) }); i >= 0 {
			n.receivers, old = append(n.receivers, old[i]), slices.Delete(old, i, i+1)
		} else {
			n.receivers = append(n.receivers, n.start(want))
		}
	}
	for _, r := range old {
		r.abort()
		close(r.queue)
	}
}

// Held announces a card.
func (n *Notifier) Held(card *activity.Entry) {
	n.send(&message{Event: config.Held, Connection: card.Connection, Request: summarize(card)}, card)
}

// Decided announces how a card ended, other than by expiry: its Status is Rejected, Withdrawn or
// Refused, or any other for an approval.
func (n *Notifier) Decided(card *activity.Entry) {
	m := &message{Event: config.Decided, Connection: card.Connection, Operator: card.DecidedBy, Request: summarize(card)}
	switch card.Status {
	case activity.Rejected, activity.Withdrawn, activity.Refused:
		m.Decision = string(card.Status)
	default:
		m.Decision = "approved"
	}
	n.send(m, card)
}

// Expired announces that nobody answered a card.
func (n *Notifier) Expired(card *activity.Entry) {
	n.send(&message{Event: config.Expired, Connection: card.Connection, Request: summarize(card)}, card)
}

// Lifted announces a lifted lock, or a new mode or deadline for one. operator is empty for an edit
// of access.json.
func (n *Notifier) Lifted(connection, operator string, mode locks.Mode, until *time.Time) {
	n.send(&message{Event: config.Lifted, Connection: connection, Operator: operator, Mode: mode, Until: until}, nil)
}

// Locked announces that a lock is back. operator is empty if no known person did it.
func (n *Notifier) Locked(connection, operator string) {
	n.send(&message{Event: config.Locked, Connection: connection, Operator: operator}, nil)
}

// LiftedFor announces a lock that is lifted for one agent.
func (n *Notifier) LiftedFor(connection, operator string, l locks.Lifting) {
	n.send(&message{Event: config.Lifted, Connection: connection, Operator: operator, Agent: l.Agent, Mode: l.Mode, Until: &l.Until}, nil)
}

// LockedFor announces the end of one agent's lifting.
func (n *Notifier) LockedFor(connection, operator, agent string) {
	n.send(&message{Event: config.Locked, Connection: connection, Operator: operator, Agent: agent}, nil)
}

func (n *Notifier) send(m *message, card *activity.Entry) {
	n.mu.Lock()
	defer n.mu.Unlock()
	m.Version, m.ID, m.Time, m.Link = 1, activity.NewID(), time.Now().UTC(), link(n.console, card)
	for _, r := range n.receivers {
		if !r.Wants(m.Event, m.Connection) {
			continue
		}
		own := m
		if r.IncludeSQL && card != nil {
			own = m.withSQL(card)
		}
		select {
		case r.queue <- own:
		default:
			n.failed(m.Connection)
		}
	}
}

// Close sends what is queued, for as long as ctx allows.
func (n *Notifier) Close(ctx context.Context) {
	n.mu.Lock()
	for _, r := range n.receivers {
		close(r.queue)
	}
	n.receivers, n.closed = nil, true
	n.mu.Unlock()
	stop := context.AfterFunc(ctx, n.abort)
	n.workers.Wait()
	stop()
	n.abort()
}
