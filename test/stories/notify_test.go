package stories

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/test/lab"
)

const webhookSecret = "webhook-secret-0123456789"

type delivery struct {
	header http.Header
	body   []byte
}

// startReceiver serves on loopback, and returns its URL and a way to wait for the next message.
func startReceiver(t *testing.T) (url string, next func() delivery) {
	t.Helper()
	deliveries := make(chan delivery, 100)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		deliveries <- delivery{r.Header, body}
	}))
	t.Cleanup(server.Close)
	return server.URL, func() (d delivery) {
		t.Helper()
		select {
		case d = <-deliveries:
		case <-time.After(lab.Patience):
			require.FailNow(t, "no notification came")
		}
		return d
	}
}

func TestWebhookHearsOfEachTurnSignedAndWithoutSQL(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		url, next := startReceiver(t)
		p := lab.Start(t, dialect, lab.Set("approvals.timeout_holding_locks", "200ms"),
			lab.Set("notify", []map[string]any{{"url": url, "secret": webhookSecret}}))
		hears := func(event string) (message struct{ Event, Connection, Operator, Link string }) {
			t.Helper()
			d := next()
			mac := hmac.New(sha256.New, []byte(webhookSecret))
			fmt.Fprintf(mac, "%s.%s", d.header.Get("X-Writegate-Timestamp"), d.body)
			assert.Equal(t, fmt.Sprintf("sha256=%x", mac.Sum(nil)), d.header.Get("X-Writegate-Signature"))
			assert.NotRegexp(t, "notes|confidential", string(d.body))
			require.NoError(t, json.Unmarshal(d.body, &message))
			require.Equal(t, []string{event, lab.Connection}, []string{message.Event, message.Connection})
			return message
		}

		p.Unlock(t)
		assert.Equal(t, lab.Operator, hears("lifted").Operator)
		agent := p.Connect(t)
		agent.Exec(t, "BEGIN")
		write := agent.Go(lab.InsertBoundNote, "confidential")
		assert.Equal(t, "http://"+p.ConsoleAddr+"/#/inbox/"+p.Card(t).ID, hears("held").Link)
		p.ApproveCall(t, write)
		assert.Equal(t, lab.Operator, hears("decided").Operator)
		agent.Go(lab.InsertNote).Denied(t, engine.Rejected)
		hears("held")
		hears("expired")
		p.Lock(t)
		hears("locked")
	})
}

func TestSlackHearsOfAWriteWhileOtherReceiversHangOrAreDown(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		hanging := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }))
		t.Cleanup(hanging.Close)
		broken := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
		t.Cleanup(broken.Close)
		slack, next := startReceiver(t)
		p := lab.Start(t, dialect, lab.Set("notify", []map[string]any{
			{"url": hanging.URL, "secret": webhookSecret},
			{"url": broken.URL, "secret": webhookSecret},
			{"url": slack, "type": "slack", "events": []string{"held"}, "include_sql": true},
		}))
		p.Unlock(t)
		write := p.Connect(t).Go(lab.InsertNote)

		body := next().body
		var message struct{ Text string }
		require.NoError(t, json.Unmarshal(body, &message))
		assert.Contains(t, message.Text, lab.Agent)
		assert.Contains(t, string(body), "INSERT INTO notes")
		assert.EqualValues(t, 1, p.ApproveCall(t, write))
	})
}
