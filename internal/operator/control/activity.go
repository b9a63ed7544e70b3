package control

import (
	"bufio"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/operator/history"
	"writegate/internal/store"
)

// MaxLimit is the most entries that one query may ask for.
const MaxLimit = 1_000_000

func (a *api) activity(c call) (any, error) {
	filter, err := parseFilter(c.URL.Query())
	if err != nil {
		return nil, err
	}
	return stream(func() { replyArray(c.writer, shownStream(c.caller, a.backend.History().Query(c.Context(), filter))) }), nil
}

// replyArray sends entries as they come, so that a long list takes no more memory than a short one. An
// error after the first leaves the array open, which no client can take for the whole.
func replyArray(w http.ResponseWriter, entries iter.Seq2[activity.Entry, error]) {
	out := bufio.NewWriter(impatient{w})
	separator := "["
	jsonHeaders(w)
	for entry, err := range entries {
		if err != nil && separator == "[" {
			replyError(w, err)
			return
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
	query := url.Values{"connection": {filter.Connection}, "agent": {filter.Agent}, "status": {string(filter.Status)}}
	if filter.Outcome != "" {
		query.Set("outcome", string(filter.Outcome))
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
		case "since":
			filter.Since, err = time.Parse(time.RFC3339, value)
		case "until":
			filter.Until, err = time.Parse(time.RFC3339, value)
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
	return filter, nil
}
