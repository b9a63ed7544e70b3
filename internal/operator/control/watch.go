package control

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"writegate/internal/activity"
)

// EventName says what an event carries.
type EventName string

// The events.
const (
	HeartbeatEvent   EventName = "heartbeat"
	ConnectionsEvent EventName = "connections"
	SessionsEvent    EventName = "sessions"
	CardEvent        EventName = "card"
	PendingEvent     EventName = "pending"
	ActivityEvent    EventName = "activity"
)

// Event is one event of the stream, with the field that its name calls for.
type Event struct {
	Name        EventName
	Connections []Connection
	Sessions    []Session
	// Entry is a card, or a log entry.
	Entry *activity.Entry
	// Pending is the pending cards' ids, oldest first.
	Pending []string
}

// Watch reports the proxy's state, and then its changes. It returns why the stream ended.
func (c *Client) Watch(ctx context.Context, report func(Event)) error {
	return c.events(ctx, nil, report)
}

// Follow reports the newest log entries that match, and then each change of state. It returns why
// the stream ended.
func (c *Client) Follow(ctx context.Context, filter activity.Filter, report func(*activity.Entry)) error {
	query := filterQuery(filter)
	query.Set("activity", "true")
	query.Set("state", "false")
	return c.events(ctx, query, func(event Event) {
		if event.Name == ActivityEvent {
			report(event.Entry)
		}
	})
}

// events reads the stream as the handler writes it: a line for the name, then one for the data.
func (c *Client) events(ctx context.Context, query url.Values, report func(Event)) error {
	body, err := c.open(ctx, http.MethodGet, "events?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	defer body.Close()
	reader := bufio.NewReader(body)
	var event Event
	for {
		line, err := reader.ReadBytes('\n')
		if err != nil {
			return fmt.Errorf("the proxy's event stream ended: %w", err)
		}
		if name, ok := bytes.CutPrefix(line, []byte("event: ")); ok {
			event = Event{Name: EventName(bytes.TrimSpace(name))}
		} else if data, ok := bytes.CutPrefix(line, []byte("data: ")); ok {
			if err := event.decode(data); err != nil {
				return fmt.Errorf("reading a %s event: %w", event.Name, err)
			}
			report(event)
		}
	}
}

func (e *Event) decode(data []byte) error {
	switch e.Name {
	case ConnectionsEvent:
		return json.Unmarshal(data, &e.Connections)
	case SessionsEvent:
		return json.Unmarshal(data, &e.Sessions)
	case CardEvent, ActivityEvent:
		return json.Unmarshal(data, &e.Entry)
	case PendingEvent:
		return json.Unmarshal(data, &e.Pending)
	default:
		return nil
	}
}
