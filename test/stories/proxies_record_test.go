package stories

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/test/lab"
)

// consoleLogin is what a browser keeps, behind a balancer that gives every proxy one address.
type consoleLogin struct {
	cookies []*http.Cookie
	Key     string
}

func (l *consoleLogin) call(t *testing.T, p *lab.Proxy, method, path, body string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+p.ConsoleAddr+path, strings.NewReader(body))
	require.NoError(t, err)
	request.Host = "localhost:7878"
	request.Header = http.Header{"Origin": {"http://localhost:7878"}, "X-Writegate-Key": {l.Key}, "Content-Type": {"application/json"}}
	for _, cookie := range l.cookies {
		request.AddCookie(cookie)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	if path == "/api/login" {
		l.cookies = response.Cookies()
		require.NoError(t, json.NewDecoder(response.Body).Decode(l))
	}
	return response.StatusCode
}

func TestVotesAndConsoleLoginsAreSharedByProxies(t *testing.T) {
	t.Parallel()
	team := lab.StartTeam(t, classify.Postgres, 2, lab.NewStore(t).URL, twoApprovers, lab.Colleague("ann", "approver"),
		lab.Set("operators.ann.email", "ann@example.com"))
	a, b := team[0], team[1]
	a.Unlock(t)
	write := a.Connect(t).Go(voidOne)
	id := boundCard(t, b).ID
	approve := "/api/v1/requests/" + id + "/approve"

	var ann consoleLogin
	require.Equal(t, http.StatusOK, ann.call(t, a, "POST", "/api/login", `{"token": "`+lab.TokenOf("ann")+`"}`))
	require.Equal(t, http.StatusNoContent, ann.call(t, b, "POST", approve, "{}"))
	assert.Contains(t, a.FailsAs(t, "ann", "approve", id), "already")
	assert.Equal(t, "ann@example.com", a.Card(t).Votes[0].Email)

	assert.Contains(t, a.Run(t, "approve", id, "--sql", "UPDATE orders SET status = 'void' WHERE id = 2", "--max-rows", "1"), "1 of 2: ops")
	assert.Contains(t, b.Fails(t, "approve", id), "already")
	assert.False(t, write.Done())
	require.Equal(t, http.StatusNoContent, ann.call(t, b, "POST", approve, "{}"))
	assert.EqualValues(t, 1, write.Succeeds(t))
	entry := b.AwaitOutcome(t, "id = 2", activity.Committed)
	assert.Equal(t, "ops, ann", entry.Tally())
	assert.Equal(t, []string{"2"}, a.DB.Column(t, "SELECT id FROM orders WHERE status = 'void'"))
	for _, p := range team {
		p.Run(t, "activity", "--verify", "--config", p.ConfigFile)
	}

	assert.Equal(t, http.StatusOK, ann.call(t, a, "GET", "/api/v1/connections", ""))
	assert.Equal(t, http.StatusNoContent, ann.call(t, b, "POST", "/api/logout", ""))
	assert.Equal(t, http.StatusUnauthorized, ann.call(t, a, "GET", "/api/v1/connections", ""))
}

func TestVerifyComparesEachChainWithASharedStore(t *testing.T) {
	t.Parallel()
	store := lab.NewStore(t)
	team := lab.StartTeam(t, classify.Postgres, 2, store.URL, lab.Set("approvals.hold", "1s"))
	a, b := team[0], team[1]
	verify := func(p *lab.Proxy) []string { return []string{"activity", "--verify", "--config", p.ConfigFile} }
	a.Unlock(t)

	// One proxy makes a card, and the other runs it. Then the first undoes it.
	moved := voidOne + " AND status <> '" + strings.Repeat("long", 1000) + "'"
	a.Connect(t).Go(moved).Denied(t, engine.StillWaiting)
	movedID := a.Card(t).ID
	b.Approve(t, movedID)
	b.Connect(t).Exec(t, moved)
	b.AwaitOutcome(t, "longlong", activity.Committed)
	assert.Contains(t, a.Run(t, verify(a)...), "1 request that this proxy did not finish")
	a.Undo(t, movedID)

	a.Lock(t)
	a.Connect(t).Go("DELETE FROM notes").Denied(t, engine.Locked)
	a.Connect(t).Go("DELETE FROM customers").Denied(t, engine.Locked)
	edited, removed := a.Entry(t, "DELETE FROM notes").ID, a.Entry(t, "DELETE FROM customers").ID
	for _, p := range team {
		assert.Contains(t, p.Run(t, verify(p)...), "The store in PostgreSQL agrees")
	}

	store.Exec(t, "UPDATE writegate.requests SET body = replace(body, 'DELETE FROM notes', 'SELECT 1') WHERE id = $1", edited)
	store.Exec(t, "DELETE FROM writegate.requests WHERE id = $1", removed)
	store.Exec(t, "UPDATE writegate.requests SET body = replace(body, '\"rows\":1', '\"rows\":0') WHERE id = $1", movedID)
	faults := strings.Join(strings.Fields(a.Fails(t, verify(a)...)), " ")
	assert.Contains(t, faults, edited+`" differs`)
	assert.Contains(t, faults, removed+`" is on the chain, and missing`)
	assert.Contains(t, b.Fails(t, verify(b)...), movedID)
}
