package control

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/operator/history"
	"writegate/internal/operator/roles"
	"writegate/internal/store"
)

// MaxLimit is the most entries that one query may ask for.
const MaxLimit = 1_000_000

// nextHeader comes with a list that is cut. Its value is the "before" of the next page.
const nextHeader = "Next-Cursor"

func (a *api) activity(c call) (any, error) {
	filter, err := c.filterOf(c.URL.Query())
	if err != nil {
		return nil, err
	}
	page := a.backend.History().Page(c.Context(), filter)
	page.Entries = shownStream(c.caller, page.Entries)
	return stream(func() { replyArray(c.writer, page) }), nil
}

// filterOf reads a query's filter, and narrows it to the caller's connections, so that each page is full.
func (c call) filterOf(query url.Values) (activity.Filter, error) {
	filter, err := parseFilter(query)
	if err == nil && filter.Key != "" {
		err = c.need(roles.SeeRows, "search by a row's key")
	}
	if c.caller.Connections != nil {
		filter.Among = &c.caller.Connections
	}
	return filter, err
}

// replyArray sends entries as they come, so that a long list takes no more memory than a short one. An
// error after the first leaves the array open, which no client can take for the whole.
func replyArray(w http.ResponseWriter, page *history.Page) {
	out := bufio.NewWriter(impatient{w})
	separator := "["
	jsonHeaders(w)
	for entry, err := range page.Entries {
		if err != nil && separator == "[" {
			replyError(w, err)
			return
		}
		if next := page.Next.Cursor(); next != "" && separator == "[" {
			w.Header().Set(nextHeader, next)
		}
		if len(entry.Statements) > 1 {
			entry.Summary = activity.Summarize(entry.Statements)
		}
		_, _ = out.WriteString(separator)
		if err != nil || writeJSON(out, &entry) != nil {
			return
		}
		separator = "\n,"
	}
	if separator == "[" {
		_, _ = out.WriteString(separator)
	}
	_, _ = out.WriteString("]\n")
	_ = out.Flush() // The only failure left is a client that has gone.
}

func (a *api) request(c call) (any, error) { return a.entry(c, c.PathValue("id")) }

func unknownRequest(id string) error {
	return failure(http.StatusNotFound, "%q: %v", id, store.ErrNotFound)
}

// entry prefers a card to its entry in the log, since only a card has samples of rows.
func (a *api) entry(c call, id string) (activity.Entry, error) {
	if card, ok := a.card(id); ok {
		return card, nil
	}
	entry, err := a.backend.History().Get(c.Context(), id)
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, history.ErrAmbiguous) {
		return entry, failure(http.StatusNotFound, "%q: %v", id, err)
	}
	if card, ok := a.card(entry.ID); ok {
		return card, nil
	}
	entry.Summary = activity.Summarize(entry.Statements)
	return entry, err
}

// changes gives the rows that a request changed.
func (a *api) changes(c call) (any, error) {
	filter, err := parseFilter(c.URL.Query())
	if err != nil {
		return nil, err
	}
	if filter != (activity.Filter{Table: filter.Table, Key: filter.Key}) {
		return nil, failure(http.StatusBadRequest, "a request's rows are chosen by table and key alone")
	}
	entry, err := a.entry(c, c.PathValue("id"))
	if err != nil {
		return nil, err
	}
	changes, err := a.backend.History().Changes(c.Context(), &entry, filter.Table, filter.Key)
	return array(changes), err
}

func (a *api) card(id string) (activity.Entry, bool) {
	for _, card := range a.backend.Pending() {
		if card.ID == id {
			return card, true
		}
	}
	return activity.Entry{}, false
}

// decide tells an operator who comes too late what became of the request.
func (a *api) decide(c call, decision approvals.Decision) error {
	id := c.PathValue("id")
	var err error
	if decision.Approve {
		err = a.limitApproval(c, &decision)
	}
	if err == nil {
		err = a.backend.Decide(id, decision)
	}
	if !errors.Is(err, approvals.ErrNotPending) {
		return err
	}
	if entry, lookup := a.backend.History().Get(c.Context(), id); lookup == nil && entry.ID == id && entry.Status != activity.Pending {
		return fmt.Errorf("%w: it %s", err, entry.Ending())
	}
	return err
}

// filterQuery is the inverse of parseFilter.
func filterQuery(filter activity.Filter) url.Values {
	query := url.Values{}
	for name, value := range map[string]string{
		"connection": filter.Connection, "agent": filter.Agent, "status": string(filter.Status), "outcome": string(filter.Outcome),
		"table": filter.Table, "key": filter.Key, "text": filter.Text, "decided_by": filter.DecidedBy, "before": filter.Before.Cursor(),
	} {
		if value != "" {
			query.Set(name, value)
		}
	}
	if filter.Writes {
		query.Set("writes", "true")
	}
	if filter.Kind != nil {
		query.Set("kind", filter.Kind.String())
	}
	if !filter.Since.IsZero() {
		query.Set("since", filter.Since.Format(time.RFC3339Nano))
	}
	if !filter.Until.IsZero() {
		query.Set("until", filter.Until.Format(time.RFC3339Nano))
	}
	if filter.Limit != 0 {
		query.Set("limit", strconv.Itoa(filter.Limit))
	}
	return query
}

// parseFilter refuses a parameter that it does not know, since ignoring one would look like a match.
func parseFilter(query url.Values) (filter activity.Filter, err error) {
	for name := range query {
		value := query.Get(name)
		if value == "" {
			continue
		}
		switch name {
		case "connection":
			filter.Connection = value
		case "agent":
			filter.Agent = value
		case "kind":
			filter.Kind = new(classify.Kind)
			err = filter.Kind.UnmarshalText([]byte(value))
		case "status":
			filter.Status, err = activity.ParseStatus(value)
		case "outcome":
			filter.Outcome, err = activity.ParseOutcome(value)
		case "table":
			filter.Table = value
		case "key":
			filter.Key = value
		case "text":
			filter.Text = value
		case "decided_by":
			filter.DecidedBy = value
		case "writes":
			if filter.Writes, err = strconv.ParseBool(value); err != nil {
				err = fmt.Errorf("%q is neither true nor false", value)
			}
		case "before":
			filter.Before, err = activity.ParseCursor(value)
		case "since":
			filter.Since, err = parseTime(value)
		case "until":
			filter.Until, err = parseTime(value)
		case "limit":
			if filter.Limit, err = strconv.Atoi(value); err != nil || filter.Limit < 1 || filter.Limit > MaxLimit {
				err = fmt.Errorf("%q is not a number from 1 to %d", value, MaxLimit)
			}
		default:
			err = errors.New("there is no such filter")
		}
		if err != nil {
			return filter, failure(http.StatusBadRequest, "%s: %v", name, err)
		}
	}
	if err := filter.Check(); err != nil {
		return filter, failure(http.StatusBadRequest, "%v", err)
	}
	return filter, nil
}

// parseTime reads RFC 3339, or a date, which begins at midnight UTC.
func parseTime(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a date or a time, such as 2027-01-04 or 2027-01-04T10:15:00Z", text)
}
