package notify

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/config"
	"writegate/locks"
)

type delivery struct {
	header http.Header
	body   []byte
}

func (d delivery) message(t *testing.T) (m message) {
	require.NoError(t, json.Unmarshal(d.body, &m))
	return m
}

// listen starts a receiver that answers with the statuses in turn, and then with 200.
func listen(t *testing.T, statuses ...int) (config.Receiver, chan delivery) {
	got := make(chan delivery, 2*queueLength)
	var tries atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got <- delivery{r.Header, body}
		if try := int(tries.Add(1)); try <= len(statuses) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(statuses[try-1])
		}
	}))
	t.Cleanup(server.Close)
	return config.Receiver{Name: "notify[0]", Format: config.Webhook, URL: server.URL + "/hunter2", Secret: "key"}, got
}

type fixture struct {
	*Notifier
	log      bytes.Buffer
	failures atomic.Int32
}

func start(receivers ...config.Receiver) *fixture {
	f := &fixture{}
	f.Notifier = New(slog.New(slog.NewTextHandler(&f.log, nil)), func(string) { f.failures.Add(1) })
	f.retries.first = time.Millisecond
	f.Configure(&config.Config{ConsoleURL: "https://gate.example.com", Notify: receivers})
	return f
}

// card has the word "private" wherever an agent, a database or an operator chose the text.
func card(status activity.Status) *activity.Entry {
	sample := &activity.Sample{Columns: []string{"private"}}
	return &activity.Entry{
		ID: "abc", Connection: "shop", Agent: "coder", Kind: classify.Edit, Tool: "UPDATE", Status: status, DecidedBy: "ops",
		Statements: []activity.Statement{{SQL: "UPDATE private", Params: []*string{new("private")}, Impact: &activity.Impact{Sample: sample}}},
		Reason:     "private", KindReason: "private", Error: "private", Speaker: "private", Tables: []string{"private"},
		Deadline: new(time.Date(2027, 1, 4, 10, 15, 0, 0, time.UTC)),
	}
}

func (f *fixture) everyEvent(t *testing.T) {
	f.Lifted("shop", "ops", locks.Supervised, card("").Deadline)
	f.Held(card(activity.Pending))
	f.Decided(card(activity.Running))
	f.Decided(card(activity.Rejected))
	f.Expired(card(activity.Expired))
	f.Locked("shop", "")
	f.Close(t.Context())
}

func TestWebhookIsSignedAndSaysNothingPrivate(t *testing.T) {
	receiver, got := listen(t)
	start(receiver).everyEvent(t)
	require.Len(t, got, 6)
	for _, want := range []string{"lifted ", "held ", "decided approved", "decided rejected", "expired ", "locked "} {
		d := <-got
		mac := hmac.New(sha256.New, []byte("key"))
		mac.Write([]byte(d.header.Get("X-Writegate-Timestamp") + "." + string(d.body)))
		assert.Equal(t, "sha256="+hex.EncodeToString(mac.Sum(nil)), d.header.Get("X-Writegate-Signature"))
		assert.NotContains(t, string(d.body), "private")
		m := d.message(t)
		assert.Equal(t, want, string(m.Event)+" "+m.Decision)
		if m.Request != nil {
			assert.Equal(t, "https://gate.example.com/#/inbox/abc", m.Link)
		}
	}
}

func slackOf(t *testing.T, d delivery) (m slackMessage) {
	require.NoError(t, json.Unmarshal(d.body, &m))
	return m
}

func TestSlackWording(t *testing.T) {
	receiver, got := listen(t)
	receiver.Format = config.Slack
	start(receiver).everyEvent(t)
	const request = "UPDATE from coder on shop (edit, request abc)"
	for _, want := range []string{
		"The lock on shop was lifted by ops, in supervised mode, until 4 Jan 10:15:00 UTC. <https://gate.example.com/#/connections|",
		request + " needs approval by 4 Jan 10:15:00 UTC. <https://gate.example.com/#/inbox/abc|Open the console>",
		request + " was approved by ops.", request + " was rejected by ops.", request + " expired, and did not run",
		"shop was locked, and is read-only.",
	} {
		d := <-got
		assert.Contains(t, slackOf(t, d).Text, want)
		assert.NotContains(t, string(d.body), "private")
	}
}

func TestSQLGoesOnlyWhereAskedAndStaysText(t *testing.T) {
	slack, toSlack := listen(t)
	slack.Format, slack.IncludeSQL = config.Slack, true
	plain, toPlain := listen(t)
	f, c := start(slack, plain), card(activity.Pending)
	c.Statements[0].SQL = "``` <!channel> <https://example.com|ok> &\u202e"
	f.Held(c)
	c.Statements[0].SQL = strings.Repeat("<", 1<<20)
	f.Held(c)
	f.Close(t.Context())

	d := <-toSlack
	assert.NotContains(t, string(d.body), "private", "values and samples are never sent")
	assert.Equal(t, slackText{Type: "plain_text", Text: "``` &lt;!channel&gt; &lt;https://example.com|ok&gt; &amp;&lt;U+202E&gt;", Emoji: new(false)},
		slackOf(t, d).Blocks[1].Text)
	long := slackOf(t, <-toSlack).Blocks[1].Text.Text
	assert.Less(t, len(long), 3000)
	assert.Contains(t, long, "cut short")
	assert.Empty(t, (<-toPlain).message(t).Request.SQL)
}

func TestRetries(t *testing.T) {
	for _, c := range []struct {
		statuses        []int
		tries, failures int
	}{
		{[]int{500, 429}, 3, 0},
		{[]int{503, 503, 503, 503, 503}, 5, 1},
		{[]int{404}, 1, 1},
		{[]int{307}, 1, 1},
	} {
		receiver, got := listen(t, c.statuses...)
		f := start(receiver)
		f.Locked("shop", "ops")
		f.Close(t.Context())
		require.Len(t, got, c.tries, c.statuses)
		assert.EqualValues(t, c.failures, f.failures.Load())
		for first := <-got; len(got) > 0; {
			assert.Equal(t, first.body, (<-got).body)
		}
	}
}

func TestAddressesAreNeverLogged(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	untrusted.StartTLS()
	defer untrusted.Close()
	f := start(config.Receiver{Name: "notify[0]", URL: untrusted.URL + "/hunter2"})
	f.Locked("shop", "ops")
	f.Close(t.Context())
	assert.Contains(t, f.log.String(), `receiver=notify[0] event=locked connection=shop error="its TLS certificate`)
	assert.NotContains(t, f.log.String(), "hunter2")
	assert.NotContains(t, f.log.String(), "127.0.0.1")
}

func TestStalledReceiverHoldsUpNobody(t *testing.T) {
	release := make(chan struct{})
	stalled := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
	defer stalled.Close()
	defer close(release)
	healthy, got := listen(t)
	healthy.Events, healthy.Connections = []config.Event{config.Held}, []string{"shop"}
	f := start(config.Receiver{URL: stalled.URL}, healthy)
	for range queueLength + 10 {
		f.Locked("shop", "ops")
	}
	assert.GreaterOrEqual(t, f.failures.Load(), int32(9))
	f.Held(&activity.Entry{Connection: "blog"})
	f.Held(card(activity.Pending))
	assert.Equal(t, "abc", (<-got).message(t).Request.ID)

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	f.Close(ended)
	f.Locked("shop", "ops")
}

func TestReload(t *testing.T) {
	kept, toKept := listen(t, 500)
	removed, toRemoved := listen(t)
	added, toAdded := listen(t)
	f := start(removed, kept)
	f.Locked("before", "")
	<-toRemoved
	f.Configure(&config.Config{Notify: []config.Receiver{kept, added}})
	f.Locked("after", "")
	f.Close(t.Context())
	assert.Len(t, toKept, 3, "its retry survives the reload")
	assert.Empty(t, toRemoved)
	assert.Equal(t, "after", (<-toAdded).message(t).Connection)
}
