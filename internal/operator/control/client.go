package control

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"writegate/internal/activity"
	"writegate/internal/operator/history"
	"writegate/internal/operator/roles"
	"writegate/locks"
)

// answerTimeout bounds the wait for a proxy that has stopped without closing its socket.
const answerTimeout = time.Minute

// ErrUnreachable is wrapped by a Client's error when it could not connect, so nothing was sent.
var ErrUnreachable = errors.New("cannot reach the proxy")

// Client calls the API on a control socket, or at a console's address. What the proxy refuses comes back as an *Error.
type Client struct {
	http *http.Client
	// base is the address before /v1.
	base  string
	token string
}

// NewClient makes a client. The token may be empty.
func NewClient(socket, token string) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		if err := CheckSocketPath(socket); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
		}
		conn, err := (&net.Dialer{}).DialContext(ctx, "unix", socket)
		if cause, ok := errors.AsType[*net.OpError](err); ok {
			return nil, fmt.Errorf("%w at %s: %w", ErrUnreachable, socket, cause.Err)
		}
		return conn, err
	}
	return newClient("http://writegate", &http.Transport{DialContext: dial}, token)
}

func newClient(base string, transport *http.Transport, token string) *Client {
	// A header cannot carry control characters, and a mangled token must not stop a lock.
	token = strings.Join(strings.FieldsFunc(token, unicode.IsControl), "")
	transport.ResponseHeaderTimeout, transport.DisableKeepAlives = answerTimeout, true
	// A redirect could lead the token elsewhere, or turn a lock into a look that succeeds.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{&http.Client{Transport: transport, CheckRedirect: stay}, base, strings.TrimSpace(token)}
}

// open sends a request and returns the body of a successful answer.
func (c *Client) open(ctx context.Context, method, path string, body any) (io.ReadCloser, error) {
	response, err := c.exchange(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// exchange is open, with the answer's headers.
func (c *Client) exchange(ctx context.Context, method, path string, body any) (*http.Response, error) {
	var encoded bytes.Buffer
	if body != nil {
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+"/v1/"+path, &encoded)
	if err != nil {
		return nil, err
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if err != nil {
		// The wrapper adds only the URL.
		if err = errors.Unwrap(err); errors.Is(err, ErrUnreachable) {
			return nil, err
		}
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			return nil, fmt.Errorf("the proxy's certificate is not trusted, so nothing was sent; name a file of certificates to trust in WRITEGATE_CA: %w", err)
		}
		return nil, fmt.Errorf("the proxy did not answer: %w", err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response, nil
	}
	defer response.Body.Close()
	refusal := &Error{response.StatusCode, "the proxy answered " + response.Status}
	_ = json.NewDecoder(response.Body).Decode(refusal) // the status line serves if there is no message
	return nil, refusal
}

// ask makes a call whose answer is JSON.
func ask[T any](ctx context.Context, c *Client, method, path string, body any) (answer T, err error) {
	response, err := c.open(ctx, method, path, body)
	if err != nil {
		return answer, err
	}
	defer response.Close()
	if err := json.NewDecoder(response).Decode(&answer); err != nil {
		return answer, fmt.Errorf("reading the proxy's answer: %w", err)
	}
	return answer, nil
}

// tell makes a call whose answer is empty.
func (c *Client) tell(ctx context.Context, method, path string, body any) error {
	response, err := c.open(ctx, method, path, body)
	if err != nil {
		return err
	}
	return response.Close()
}

// segment keeps a name to one segment of a path, even if it is "..".
func segment(name string) string { return strings.ReplaceAll(url.PathEscape(name), ".", "%2E") }

func connectionPath(name, rest string) string { return "connections/" + segment(name) + "/" + rest }

// Operator says whose token the client has.
func (c *Client) Operator(ctx context.Context) (roles.Operator, error) {
	return ask[roles.Operator](ctx, c, http.MethodGet, "operator", nil)
}

// Connections lists the connections.
func (c *Client) Connections(ctx context.Context) ([]Connection, error) {
	return ask[[]Connection](ctx, c, http.MethodGet, "connections", nil)
}

// Connection gives one connection's state.
func (c *Client) Connection(ctx context.Context, name string) (Connection, error) {
	connections, err := c.Connections(ctx)
	if err != nil {
		return Connection{}, err
	}
	return Find(connections, name)
}

// Unlock lifts a lock for a time.
func (c *Client) Unlock(ctx context.Context, name string, mode locks.Mode, duration time.Duration) (Connection, error) {
	return c.UnlockAs(ctx, name, Unlocking{Mode: mode, Duration: duration})
}

// UnlockAs is Unlock with a reason, or for one agent.
func (c *Client) UnlockAs(ctx context.Context, name string, how Unlocking) (Connection, error) {
	body := unlockBody{Mode: string(how.Mode), Duration: how.Duration.String(), Agent: how.Agent, Reason: how.Reason}
	return ask[Connection](ctx, c, http.MethodPost, connectionPath(name, "unlock"), body)
}

// Revoke ends one of a connection's grants.
func (c *Client) Revoke(ctx context.Context, name, id string) (Connection, error) {
	return ask[Connection](ctx, c, http.MethodDelete, connectionPath(name, "grants/"+segment(id)), nil)
}

// SetMode changes a connection's mode.
func (c *Client) SetMode(ctx context.Context, name string, mode locks.Mode) (Connection, error) {
	return ask[Connection](ctx, c, http.MethodPost, connectionPath(name, "mode"), modeBody{Mode: string(mode)})
}

// Lock locks one connection.
func (c *Client) Lock(ctx context.Context, name string) (Connection, error) {
	return ask[Connection](ctx, c, http.MethodPost, connectionPath(name, "lock"), nil)
}

// LockAll locks every connection.
func (c *Client) LockAll(ctx context.Context) ([]Connection, error) {
	return ask[[]Connection](ctx, c, http.MethodPost, "lock", nil)
}

// RemoveRule removes an always-allow rule.
func (c *Client) RemoveRule(ctx context.Context, name, id string) error {
	return c.tell(ctx, http.MethodDelete, connectionPath(name, "rules/"+segment(id)), nil)
}

// Classify judges SQL against a connection's catalog and config.
func (c *Client) Classify(ctx context.Context, name, sql string) (Verdict, error) {
	return ask[Verdict](ctx, c, http.MethodPost, connectionPath(name, "classify"), sqlTextBody{sql})
}

// Sessions lists the open sessions.
func (c *Client) Sessions(ctx context.Context) ([]Session, error) {
	return ask[[]Session](ctx, c, http.MethodGet, "sessions", nil)
}

// EndSession ends a session.
func (c *Client) EndSession(ctx context.Context, id uint64) error {
	return c.tell(ctx, http.MethodDelete, "sessions/"+strconv.FormatUint(id, 10), nil)
}

// Pending lists cards, oldest first.
func (c *Client) Pending(ctx context.Context) ([]activity.Entry, error) {
	return ask[[]activity.Entry](ctx, c, http.MethodGet, "pending", nil)
}

// Request gives a pending card, or else the latest log entry whose id starts with id.
func (c *Client) Request(ctx context.Context, id string) (activity.Entry, error) {
	return ask[activity.Entry](ctx, c, http.MethodGet, "requests/"+segment(id), nil)
}

// Approve approves the card with this whole id.
func (c *Client) Approve(ctx context.Context, id string, approval Approval) error {
	return c.tell(ctx, http.MethodPost, "requests/"+segment(id)+"/approve", approval)
}

// Preview gives the card with this whole id as it would be with an edit.
func (c *Client) Preview(ctx context.Context, id, sql string) (activity.Entry, error) {
	return ask[activity.Entry](ctx, c, http.MethodPost, "requests/"+segment(id)+"/preview", sqlTextBody{sql})
}

// Reject rejects the card with this whole id.
func (c *Client) Reject(ctx context.Context, id, reason string) error {
	return c.tell(ctx, http.MethodPost, "requests/"+segment(id)+"/reject", rejectBody{reason})
}

// Changes gives the rows that a request changed. A table, and then a key, narrow them.
func (c *Client) Changes(ctx context.Context, id, table, key string) ([]activity.TableChanges, error) {
	query := filterQuery(activity.Filter{Table: table, Key: key})
	return ask[[]activity.TableChanges](ctx, c, http.MethodGet, "requests/"+segment(id)+"/rows?"+query.Encode(), nil)
}

// Activity gives the entries of one page.
func (c *Client) Activity(ctx context.Context, filter activity.Filter) iter.Seq2[activity.Entry, error] {
	return c.Page(ctx, filter).Entries
}

// Page gives the newest entries that match, as they arrive.
func (c *Client) Page(ctx context.Context, filter activity.Filter) *history.Page {
	page := &history.Page{}
	page.Entries = func(yield func(activity.Entry, error) bool) {
		response, err := c.exchange(ctx, http.MethodGet, "activity?"+filterQuery(filter).Encode(), nil)
		if err != nil {
			yield(activity.Entry{}, err)
			return
		}
		defer response.Body.Close()
		page.Next, _ = activity.ParseCursor(response.Header.Get(nextHeader)) // a whole list has none
		decoder := json.NewDecoder(response.Body)
		for _, err = decoder.Token(); err == nil && decoder.More(); {
			var entry activity.Entry
			if err = decoder.Decode(&entry); err == nil && !yield(entry, nil) {
				return
			}
		}
		if err == nil {
			_, err = decoder.Token()
		}
		if err != nil {
			yield(activity.Entry{}, fmt.Errorf("reading the proxy's answer: %w", err))
		}
	}
	return page
}
