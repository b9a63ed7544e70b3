package lab

import (
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/internal/activity"
)

// Command prepares a writegate command that has the control socket and the operator's token. A
// variable appended to its Env replaces either.
func (p *Proxy) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := Command(t, p.binary, args...)
	cmd.Dir, cmd.Env = p.Dir, append(cmd.Env, "WRITEGATE_SOCKET="+p.Socket, "WRITEGATE_TOKEN="+Token)
	return cmd
}

// Run runs a writegate command that must succeed, and returns its standard output.
func (p *Proxy) Run(t testing.TB, args ...string) string {
	t.Helper()
	return Output(t, p.Command(t, args...))
}

// Fails runs a writegate command that must fail, and returns its standard error.
func (p *Proxy) Fails(t testing.TB, args ...string) string {
	t.Helper()
	return Spawn(t, p.Command(t, args...)).Fails(t)
}

// Unlock lifts the lock, with flags such as "--mode", "full-access".
func (p *Proxy) Unlock(t testing.TB, flags ...string) {
	t.Helper()
	p.Run(t, append([]string{"unlock", Connection, "--yes"}, flags...)...)
}

// Lock locks the connection.
func (p *Proxy) Lock(t testing.TB) {
	t.Helper()
	p.Run(t, "lock", Connection)
}

// Approve approves a card, with flags such as "--always".
func (p *Proxy) Approve(t testing.TB, id string, flags ...string) {
	t.Helper()
	p.Run(t, append([]string{"approve", id}, flags...)...)
}

// Reject rejects a card, with flags such as "--reason", "why".
func (p *Proxy) Reject(t testing.TB, id string, flags ...string) {
	t.Helper()
	p.Run(t, append([]string{"reject", id}, flags...)...)
}

// Get reads a path of the control API, such as "/v1/sessions". Polling with it is much cheaper than
// running a command.
func (p *Proxy) Get(t testing.TB, path string, into any) {
	t.Helper()
	require.NoError(t, json.Unmarshal(get(t, p.control, "http://writegate"+path), into))
}

func get(t testing.TB, client *http.Client, url string) []byte {
	t.Helper()
	response, err := client.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s: %s", url, body)
	return body
}

// Pending lists the cards, oldest first.
func (p *Proxy) Pending(t testing.TB) (cards []activity.Entry) {
	t.Helper()
	p.Get(t, "/v1/pending", &cards)
	return cards
}

// Cards waits until exactly n cards are pending.
func (p *Proxy) Cards(t testing.TB, n int) (cards []activity.Entry) {
	t.Helper()
	Until(t, "the pending cards", func() bool {
		cards = p.Pending(t)
		return len(cards) == n
	})
	return cards
}

// Card waits until exactly one card is pending.
func (p *Proxy) Card(t testing.TB) activity.Entry {
	t.Helper()
	return p.Cards(t, 1)[0]
}

// Activity lists the log, oldest first. Reads are batched, so the latest may be missing.
func (p *Proxy) Activity(t testing.TB) (entries []activity.Entry) {
	t.Helper()
	p.Get(t, "/v1/activity?limit=100000", &entries)
	return entries
}

// Entry waits until the newest request whose SQL contains text has ended, and returns its entry.
func (p *Proxy) Entry(t testing.TB, text string) (found activity.Entry) {
	t.Helper()
	Until(t, "the log entry of "+text, func() bool {
		for _, entry := range slices.Backward(p.Activity(t)) {
			if slices.ContainsFunc(entry.Statements, func(s activity.Statement) bool { return strings.Contains(s.SQL, text) }) {
				found = entry
				return entry.Status != activity.Pending && entry.Status != activity.Running
			}
		}
		return false
	})
	return found
}

// ApproveCall approves the one pending card, and returns the count from the call that waited on it.
func (p *Proxy) ApproveCall(t testing.TB, call *Call, flags ...string) int64 {
	t.Helper()
	p.Approve(t, p.Card(t).ID, flags...)
	return call.Succeeds(t)
}

// AwaitOutcome waits until the request that Entry finds has the outcome.
func (p *Proxy) AwaitOutcome(t testing.TB, text string, want activity.Outcome) (entry activity.Entry) {
	t.Helper()
	Until(t, "the outcome "+string(want)+" of "+text, func() bool {
		entry = p.Entry(t, text)
		return entry.Outcome == want
	})
	return entry
}
