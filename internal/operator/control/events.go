package control

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"time"

	"writegate/internal/activity"
)

const (
	heartbeatEvery = 5 * time.Second
	// mergeWindow is the least time between two looks at the state, however busy the proxy.
	mergeWindow = 50 * time.Millisecond
)

// feed is one client's event stream. It runs on that client's goroutine alone, and holds nothing of
// the proxy's while it writes.
type feed struct {
	*api
	call
	// err is why the stream is ending, or nil.
	err error
	// changed and entries are nil when the client did not ask for them.
	changed <-chan struct{}
	entries <-chan activity.Entry

	// What the client has already.
	lists   map[EventName]any
	cards   map[string]activity.Entry
	backlog map[progress]bool
}

// progress tells the states of one request apart.
type progress struct {
	id      string
	status  activity.Status
	outcome activity.Outcome
	// open counts the statements whose transaction has not ended.
	open int
}

func progressOf(entry *activity.Entry) progress {
	p := progress{id: entry.ID, status: entry.Status, outcome: entry.Outcome}
	for _, statement := range entry.Statements {
		if statement.Outcome == activity.Uncommitted {
			p.open++
		}
	}
	return p
}

func (a *api) events(c call) (any, error) {
	query := c.URL.Query()
	withState, err := takeSwitch(query, "state", true)
	if err != nil {
		return nil, err
	}
	withActivity, err := takeSwitch(query, "activity", false)
	if err != nil {
		return nil, err
	}
	filter, err := c.filterOf(query)
	if err != nil {
		return nil, err
	}
	f := &feed{api: a, call: c, lists: map[EventName]any{}, backlog: map[progress]bool{}}
	if withActivity {
		// Following starts before the query, so that nothing falls between the two.
		f.entries = a.backend.History().Follow(c.Context(), filter)
	}
	return stream(func() {
		if withState {
			var stop func()
			f.changed, stop = a.backend.Changes()
			defer stop()
		}
		f.begin()
		if withActivity {
			f.sendRecent(filter)
		}
		f.run()
	}), nil
}

// takeSwitch reads a parameter that is true or false, and removes it from the query.
func takeSwitch(query url.Values, name string, otherwise bool) (bool, error) {
	if !query.Has(name) {
		return otherwise, nil
	}
	on, err := strconv.ParseBool(query.Get(name))
	if err != nil {
		return false, failure(http.StatusBadRequest, "%s must be true or false", name)
	}
	query.Del(name)
	return on, nil
}

func (f *feed) begin() {
	f.writer.Header().Set("Content-Type", "text/event-stream")
	f.writer.Header().Set("Cache-Control", "no-store")
	f.writer.Header().Set("X-Accel-Buffering", "no") // or nginx in front of the console would hold events back
	f.beat()
}

func (f *feed) sendRecent(filter activity.Filter) {
	for entry, err := range f.backend.History().Query(f.Context(), filter) {
		if f.err = cmp.Or(f.err, err); f.err != nil {
			return
		}
		f.sendEntry(entry)
		f.backlog[progressOf(&entry)] = true
	}
}

func (f *feed) run() {
	heartbeat := time.NewTicker(heartbeatEvery)
	defer heartbeat.Stop()
	changed := f.changed
	var rested <-chan time.Time
	for f.err == nil && http.NewResponseController(f.writer).Flush() == nil {
		select {
		case <-f.Context().Done():
			return
		case <-changed:
			f.sendState()
			changed, rested = nil, time.After(mergeWindow)
		case <-rested:
			changed = f.changed
		case entry, open := <-f.entries:
			if !open {
				return
			}
			if !f.backlog[progressOf(&entry)] {
				f.sendEntry(entry)
			}
		case <-heartbeat.C:
			f.beat()
		}
	}
}

// beat also looks at the state, since a session's every step is not signalled.
func (f *feed) beat() {
	f.send(HeartbeatEvent, map[string]time.Time{"time": time.Now().UTC()})
	if f.changed != nil {
		f.sendState()
	}
}

func (f *feed) sendState() {
	f.sendIfChanged(ConnectionsEvent, covered(f.caller, f.connections()))
	f.sendIfChanged(SessionsEvent, covered(f.caller, f.backend.Sessions()))
	ids, cards := []string{}, map[string]activity.Entry{}
	for _, card := range shownEntries(f.caller, f.backend.Pending()) {
		if !reflect.DeepEqual(card, f.cards[card.ID]) {
			f.send(CardEvent, card)
		}
		ids, cards[card.ID] = append(ids, card.ID), card
	}
	f.cards = cards
	f.sendIfChanged(PendingEvent, ids)
}

func (f *feed) sendEntry(entry activity.Entry) {
	if entry, ok := shownEntry(f.caller, entry); ok {
		f.send(ActivityEvent, &entry)
	}
}

func (f *feed) sendIfChanged(name EventName, list any) {
	if !reflect.DeepEqual(list, f.lists[name]) {
		f.lists[name] = list
		f.send(name, list)
	}
}

func (f *feed) send(name EventName, value any) {
	if f.err == nil {
		if caller, err := f.identify(f.Request); err != nil || !reflect.DeepEqual(caller, f.caller) {
			f.err = errors.New("the caller's login has ended, or their rights have changed")
		}
	}
	if f.err != nil {
		return
	}
	out := bufio.NewWriter(impatient{f.writer})
	fmt.Fprintf(out, "event: %s\ndata: ", name)
	if f.err = writeJSON(out, value); f.err == nil {
		fmt.Fprint(out, "\n\n")
		f.err = out.Flush()
	}
}
