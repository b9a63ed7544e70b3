package control

import (
	"context"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/activity"
	"writegate/internal/operator/roles"
)

const patience = time.Minute

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		require.FailNow(t, "nothing arrived")
		panic("unreachable")
	}
}

// watch gives a stream's events without its heartbeats, and then its end.
func watch(ctx context.Context, socket string) (<-chan Event, <-chan error) {
	events, ended := make(chan Event, 100), make(chan error, 1)
	go func() {
		ended <- NewClient(socket, "").Watch(ctx, func(event Event) {
			if event.Name != HeartbeatEvent {
				events <- event
			}
		})
	}()
	return events, ended
}

func (f *fake) awaitListeners(t *testing.T, n int32) {
	t.Helper()
	require.Eventually(t, func() bool { return f.listeners.Load() == n }, patience, 10*time.Millisecond)
}

func TestStreamOpensWithTheStateAndThenSendsOnlyChanges(t *testing.T) {
	backend := newFake(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	events, _ := watch(ctx, listen(t, Handler(backend)))
	assert.Equal(t, "shop", receive(t, events).Connections[0].Name)
	assert.Equal(t, SessionsEvent, receive(t, events).Name)
	first := *receive(t, events).Entry
	assert.Equal(t, []string{"abc123"}, receive(t, events).Pending)

	second := activity.Entry{ID: "def456", Statements: []activity.Statement{{SQL: "a\n\ndata: b"}}}
	backend.hold(first, second)
	assert.Equal(t, second, *receive(t, events).Entry)
	assert.Equal(t, []string{"abc123", "def456"}, receive(t, events).Pending)

	first.Warnings = []string{"later"}
	backend.hold(first, second)
	assert.Equal(t, first, *receive(t, events).Entry)
	backend.hold()
	assert.Equal(t, Event{Name: PendingEvent, Pending: []string{}}, receive(t, events))

	cancel()
	backend.awaitListeners(t, 0)
}

func TestFollowGivesRecentEntriesAndThenNewStates(t *testing.T) {
	backend := newFake(t)
	record := func(id, agent string, status activity.Status) {
		backend.record(t, activity.Entry{ID: id, Time: time.Now(), Agent: agent, Status: status})
	}
	record("old", "coder", activity.Refused)
	record("held", "coder", activity.Pending)
	client, seen := NewClient(listen(t, Handler(backend)), ""), make(chan string, 10)
	go func() {
		_ = client.Follow(t.Context(), activity.Filter{Agent: "coder", Limit: 1}, func(e *activity.Entry) { seen <- e.ID + " " + string(e.Status) })
	}()
	assert.Equal(t, "held pending", receive(t, seen))
	record("other", "reader", activity.Refused)
	record("held", "coder", activity.Rejected)
	assert.Equal(t, "held rejected", receive(t, seen))
}

func TestStalledClientDelaysNobodyAndIsDropped(t *testing.T) {
	t.Parallel()
	backend := newFake(t)
	backend.hold(activity.Entry{ID: "big", Statements: []activity.Statement{{SQL: strings.Repeat("x", 4<<20)}}})
	socket := listen(t, Handler(backend))
	stalled, err := net.Dial("unix", socket)
	require.NoError(t, err)
	defer stalled.Close()
	_, err = stalled.Write([]byte("GET /v1/events HTTP/1.1\r\nHost: writegate\r\n\r\n"))
	require.NoError(t, err)
	backend.awaitListeners(t, 1)

	_, err = NewClient(socket, "").Lock(t.Context(), "shop")
	require.NoError(t, err)
	backend.awaitListeners(t, 0)
}

func TestStreamEndsWithItsLogin(t *testing.T) {
	t.Parallel()
	var loggedOut atomic.Bool
	socket := listen(t, HandlerFor(newFake(t), func(*http.Request) (roles.Operator, error) {
		if loggedOut.Load() {
			return roles.Operator{}, ErrNoToken
		}
		return roles.Grant{}.To("ann"), nil
	}))
	events, ended := watch(t.Context(), socket)
	receive(t, events)
	loggedOut.Store(true)
	assert.ErrorContains(t, receive(t, ended), "ended")
}
