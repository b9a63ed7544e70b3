package control

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/operator/history"
	"writegate/internal/operator/roles"
)

// everyRoute has a good call of each route, and what the Backend is then asked to do.
var everyRoute = []struct {
	call, body string
	widens     bool
	effect     string
}{
	{"GET /v1/operator", "", true, ""},
	{"GET /v1/connections", "", false, ""},
	{"DELETE /v1/connections/shop/grants/agent:coder", "", false, "revoke shop agent:coder"},
	{"POST /v1/connections/shop/unlock", "", true, "unlock shop supervised 1h0m0s"},
	{"POST /v1/connections/shop/mode", `{"mode": "full-access"}`, true, "mode shop full-access"},
	{"POST /v1/connections/shop/lock", "", false, `lock "shop"`},
	{"POST /v1/lock", "", false, `lock ""`},
	{"DELETE /v1/connections/shop/rules/r1", "", false, "remove shop r1"},
	{"POST /v1/connections/shop/classify", `{"sql": "x"}`, false, ""},
	{"GET /v1/sessions", "", false, ""},
	{"DELETE /v1/sessions/7", "", false, "end 7"},
	{"GET /v1/pending", "", false, ""},
	{"GET /v1/requests/abc123", "", false, ""},
	{"GET /v1/requests/abc123/rows", "", false, ""},
	{"POST /v1/requests/abc123/approve", `{"always": true, "max_rows": 0}`, true, "approve always=true edit=0 bounded=true"},
	{"POST /v1/requests/abc123/preview", `{"sql": "DELETE"}`, true, "preview edit=6"},
	{"POST /v1/requests/abc123/reject", `{"reason": "no"}`, false, `reject "no"`},
	{"POST /v1/requests/def456/undo", "", true, ""},
	{"GET /v1/activity", "", false, ""},
	{"GET /v1/events", "", false, ""},
}

// send makes one call. The context of an event stream has ended already, so that it returns after its opening.
func send(t *testing.T, handler http.Handler, call, body, authorization string) *httptest.ResponseRecorder {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	method, path, _ := strings.Cut(call, " ")
	if strings.HasPrefix(path, "/v1/events") {
		cancel()
	}
	request := httptest.NewRequestWithContext(ctx, method, path, strings.NewReader(body))
	request.Header.Set("Authorization", authorization)
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, request)
	return response
}

func withCommittedWrite(t *testing.T) *fake {
	backend := newFake(t)
	backend.record(t, activity.Entry{ID: "def456", Time: time.Now(), Status: activity.Succeeded, Outcome: activity.Committed})
	return backend
}

func effects(operator, effect string) []string {
	if effect == "" {
		return nil
	}
	return []string{operator + ": " + effect}
}

func TestOnlyWideningNeedsAToken(t *testing.T) {
	require.Len(t, (&api{}).routes(), len(everyRoute), "a route has no case here")
	backend := withCommittedWrite(t)
	for _, route := range everyRoute {
		for authorization, operator := range map[string]string{
			"Bearer " + goodToken: "ops", "": "", "Bearer ": "", "Bearer wrong": "", "Basic " + goodToken: "", goodToken: "",
		} {
			backend.calls = nil
			response := send(t, Handler(backend), route.call, route.body, authorization)
			if route.widens && operator == "" {
				assert.Equal(t, http.StatusUnauthorized, response.Code, "%s with %q", route.call, authorization)
				assert.Empty(t, backend.calls)
			} else {
				assert.Less(t, response.Code, 300, "%s with %q: %s", route.call, authorization, response.Body)
				assert.Equal(t, effects(operator, route.effect), backend.calls)
			}
		}
	}
}

func TestEveryMountedRouteNeedsALogin(t *testing.T) {
	backend := withCommittedWrite(t)
	stranger := HandlerFor(backend, func(*http.Request) (roles.Operator, error) { return roles.Operator{}, ErrNoToken })
	member := HandlerFor(backend, func(*http.Request) (roles.Operator, error) { return roles.Grant{}.To("ann"), nil })
	for _, route := range everyRoute {
		backend.calls = nil
		assert.Equal(t, http.StatusUnauthorized, send(t, stranger, route.call, route.body, "Bearer "+goodToken).Code, route.call)
		assert.Less(t, send(t, member, route.call, route.body, "").Code, 300, route.call)
		assert.Equal(t, effects("ann", route.effect), backend.calls)
	}
}

func TestBadCallsChangeNothingAndSayWhy(t *testing.T) {
	const approve, unlock = "POST /v1/requests/abc123/approve", "POST /v1/connections/shop/unlock"
	backend := newFake(t)
	for _, c := range []struct {
		call, body string
		status     int
		why        string
	}{
		{approve, `{"maxrows": 1}`, 400, `unknown field "maxrows"`},
		{approve, `{"sql": "a"} {}`, 400, "goes on"},
		{approve, `{"sql": "a"`, 400, "unexpected EOF"},
		{approve, `{"sql": " "}`, 400, "empty"},
		{approve, "{\"sql\": \"\xff\"}", 400, "UTF-8"},
		{approve, `{"max_rows": -1}`, 400, "negative"},
		{approve, `{"sql": "typo"}`, 409, "does not parse"},
		{"POST /v1/requests/abc/approve", "", 404, "is pending"},
		{"GET /v1/requests/abc123/approve", "", 405, "takes POST"},
		{"GET /v1/requests/ffff", "", 404, "no request"},
		{unlock, `{"duration": "0s"}`, 400, "positive"},
		{unlock, `{"duration": 60}`, 400, "duration"},
		{unlock, `{"mode": "full"}`, 400, "full-access"},
		{unlock, strings.Repeat(" ", smallBody+1), 413, "limit"},
		{"POST /v1/connections/shop/mode", "", 400, "supervised"},
		{"POST /v1/connections/shpo/lock", "", 404, "the proxy has shop"},
		{"DELETE /v1/sessions/x", "", 400, "number"},
		{"GET /v1/activity?agnet=x", "", 400, "no such filter"},
		{"GET /v1/activity?limit=0", "", 400, "limit"},
		{"GET /v1/events?kind=write", "", 400, "not a kind"},
		{"GET /v2/pending", "", 404, "no route"},
	} {
		response := send(t, Handler(backend), c.call, c.body, "Bearer "+goodToken)
		var refusal Error
		require.NoError(t, json.Unmarshal(response.Body.Bytes(), &refusal), c.call)
		assert.Equal(t, c.status, response.Code, refusal.Message)
		assert.Contains(t, refusal.Message, c.why)
	}
	assert.Empty(t, backend.calls)
}

func TestEmptyListsAreArrays(t *testing.T) {
	backend := newFake(t)
	backend.hold()
	for _, list := range []string{"pending", "sessions", "activity"} {
		assert.Equal(t, "[]\n", send(t, Handler(backend), "GET /v1/"+list, "", "").Body.String())
	}
}

func TestClientSendsALargeEdit(t *testing.T) {
	backend := newFake(t)
	client := NewClient(listen(t, Handler(backend)), " "+goodToken+"\r\n")
	require.NoError(t, client.Approve(t.Context(), "abc123", Approval{SQL: new(strings.Repeat("x", 3_000_000))}))
	assert.Equal(t, []string{"ops: approve always=false edit=3000000 bounded=false"}, backend.noted())
}

func TestMangledTokenDoesNotStopALock(t *testing.T) {
	backend := newFake(t)
	_, err := NewClient(listen(t, Handler(backend)), "two\nlines\x01\xff").Lock(t.Context(), "shop")
	require.NoError(t, err)
	assert.Equal(t, []string{`: lock "shop"`}, backend.noted())
}

func TestOddNamesStayInTheirRoute(t *testing.T) {
	backend := newFake(t)
	client := NewClient(listen(t, Handler(backend)), goodToken)
	for _, name := range []string{"..", "shop/../..", "shop?", "shop#"} {
		_, err := client.Lock(t.Context(), name)
		assert.ErrorContains(t, err, "not found", name)
	}
	assert.Empty(t, backend.noted())
}

func TestFiltersReachTheLog(t *testing.T) {
	backend := newFake(t)
	now := time.Now().Add(-time.Hour)
	match := activity.Entry{Time: now, Connection: "shop", Agent: "coder", Kind: classify.Edit, Status: activity.Refused}
	for id, change := range map[string]func(*activity.Entry){
		"match":      func(*activity.Entry) {},
		"connection": func(e *activity.Entry) { e.Connection = "other" },
		"agent":      func(e *activity.Entry) { e.Agent = "other" },
		"kind":       func(e *activity.Entry) { e.Kind = classify.Admin },
		"status":     func(e *activity.Entry) { e.Status = activity.Failed },
		"early":      func(e *activity.Entry) { e.Time = now.Add(-time.Millisecond) },
		"late":       func(e *activity.Entry) { e.Time = now.Add(time.Second) },
	} {
		entry := match
		entry.ID = id
		change(&entry)
		backend.record(t, entry)
	}
	entries, err := history.Collect(NewClient(listen(t, Handler(backend)), "").Activity(t.Context(), activity.Filter{
		Connection: "shop", Agent: "coder", Kind: new(classify.Edit), Status: activity.Refused, Since: now, Until: now.Add(time.Second),
	}))
	require.NoError(t, err)
	require.Len(t, entries, 1)
	assert.Equal(t, "match", entries[0].ID)
}
