package control

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/internal/operator/roles"
)

const (
	rowValue = "a value of a row"
	// elsewhere is the agent of all that belongs to the connection shop.
	elsewhere = "agent-of-shop"
)

// leastRole names the least role that may use each route.
var leastRole = map[string]roles.Role{
	"GET /v1/operator":                          roles.Viewer,
	"GET /v1/connections":                       roles.Viewer,
	"POST /v1/connections/{name}/unlock":        roles.Approver,
	"POST /v1/connections/{name}/mode":          roles.Admin,
	"POST /v1/connections/{name}/lock":          roles.Viewer,
	"POST /v1/lock":                             roles.Viewer,
	"DELETE /v1/connections/{name}/rules/{id}":  roles.Admin,
	"DELETE /v1/connections/{name}/grants/{id}": roles.Viewer,
	"POST /v1/connections/{name}/classify":      roles.Viewer,
	"GET /v1/sessions":                          roles.Viewer,
	"DELETE /v1/sessions/{id}":                  roles.Admin,
	"GET /v1/pending":                           roles.Viewer,
	"GET /v1/requests/{id}":                     roles.Viewer,
	"GET /v1/requests/{id}/rows":                roles.Approver,
	"POST /v1/requests/{id}/approve":            roles.Approver,
	"POST /v1/requests/{id}/preview":            roles.Approver,
	"POST /v1/requests/{id}/reject":             roles.Viewer,
	"POST /v1/requests/{id}/undo":               roles.Approver,
	"GET /v1/activity":                          roles.Viewer,
	"GET /v1/events":                            roles.Viewer,
}

// team is a backend with two connections, and with rows wherever an entry can have them.
type team struct{ *fake }

func newTeam(t *testing.T) team {
	f := newFake(t)
	value := rowValue
	f.record(t, activity.Entry{
		ID: "def456", Time: time.Now(), Connection: "shop", Agent: elsewhere, Kind: classify.Edit, Status: activity.Succeeded,
		Output: &engine.Table{Columns: []string{"c"}, Rows: [][]*string{{&value}}},
	})
	sampled := []activity.Statement{{Impact: &activity.Impact{Sample: &activity.Sample{Rows: []activity.Change{{Before: []*string{&value}}}}}}}
	f.hold(activity.Entry{
		ID: "abc123", Connection: "shop", Agent: elsewhere, Kind: classify.Edit, Status: activity.Pending,
		Statements: sampled, Original: sampled, Warnings: []string{rowValue}, RowWarnings: []string{rowValue},
	})
	return team{f}
}

func (team) Connections() []Connection {
	return []Connection{{Name: "blog"}, {Name: "shop", Listen: elsewhere}}
}

func (team) Sessions() []Session { return []Session{{ID: 7, Connection: "shop", Agent: elsewhere}} }

func (team) Config() *config.Config {
	c := config.Default()
	for name, grant := range map[string]roles.Grant{
		"viewer": {Role: roles.Viewer}, "approver": {Role: roles.Approver}, "admin": {}, "blogger": {Connections: []string{"blog"}},
	} {
		c.Operators[name] = config.Operator{TokenSHA256: config.HashToken(name), Grant: grant}
	}
	return c
}

// callOf fills a route's pattern with things of the connection shop.
func callOf(pattern string) string {
	return strings.NewReplacer("{name}", "shop", "sessions/{id}", "sessions/7", "{id}", "abc123").Replace(pattern)
}

func TestEveryRouteNeedsItsRole(t *testing.T) {
	backend, order := newTeam(t), []roles.Role{roles.Viewer, roles.Approver, roles.Admin}
	for _, route := range (&api{}).routes() {
		require.Contains(t, leastRole, route.pattern)
		for rank, role := range order {
			backend.calls = nil
			response := send(t, Handler(backend), callOf(route.pattern), "", "Bearer "+string(role))
			refused := rank < slices.Index(order, leastRole[route.pattern])
			assert.Equal(t, refused, response.Code == http.StatusForbidden, "%s as %s: %s", route.pattern, role, response.Body)
			assert.False(t, refused && backend.calls != nil, "%s as %s", route.pattern, role)
		}
	}
}

// everyAnswer gives what each route, and each way to reach the log, says to a token.
func everyAnswer(t *testing.T, backend team, token string) map[string]string {
	answers := map[string]string{}
	calls := []string{"GET /v1/requests/def", "GET /v1/requests/abc", "GET /v1/activity?connection=shop"}
	for _, route := range (&api{}).routes() {
		calls = append(calls, callOf(route.pattern))
	}
	for _, call := range calls {
		answers[call] = send(t, Handler(backend), call, "", "Bearer "+token).Body.String()
	}
	return answers
}

func TestNoRouteGivesRowsToAViewer(t *testing.T) {
	backend := newTeam(t)
	for _, token := range []string{"viewer", ""} {
		for call, answer := range everyAnswer(t, backend, token) {
			assert.NotContains(t, answer, rowValue, "%s with %q", call, token)
		}
	}
	answers := everyAnswer(t, backend, "approver")
	for _, call := range []string{"GET /v1/pending", "GET /v1/events", "GET /v1/activity", "GET /v1/requests/def"} {
		assert.Contains(t, answers[call], rowValue, call)
	}
}

func TestNoRouteReachesAnotherConnection(t *testing.T) {
	backend := newTeam(t)
	for call, answer := range everyAnswer(t, backend, "blogger") {
		assert.NotContains(t, answer, elsewhere, call)
	}
	assert.Equal(t, []string{`blogger: lock "blog"`}, backend.noted())
}

func TestFollowedEntriesAreNarrowedToo(t *testing.T) {
	backend := newTeam(t)
	socket := listen(t, Handler(backend))
	follow := func(token string) <-chan activity.Entry {
		seen := make(chan activity.Entry, 10)
		go func() {
			_ = NewClient(socket, token).Follow(t.Context(), activity.Filter{}, func(e *activity.Entry) { seen <- *e })
		}()
		return seen
	}
	viewer, blogger := follow("viewer"), follow("blogger")
	assert.True(t, (<-viewer).RowsHidden)
	backend.record(t, activity.Entry{ID: "new1", Time: time.Now(), Connection: "shop", Status: activity.Succeeded, Output: &engine.Table{}})
	backend.record(t, activity.Entry{ID: "new2", Time: time.Now(), Connection: "blog", Status: activity.Succeeded})
	assert.Nil(t, (<-viewer).Output)
	assert.Equal(t, "new2", (<-blogger).ID)
}

func TestRouteThatSaysNothingIsForFullAdmins(t *testing.T) {
	backend := newTeam(t)
	a := &api{backend, func(r *http.Request) (roles.Operator, error) {
		operator, _ := BearerOf(backend, r)
		return operator, nil
	}}
	unlisted := func(call) (any, error) { return map[string]string{"row": rowValue}, nil }
	handler := a.mux([]route{{pattern: "GET /v1/forgotten", answer: unlisted}, {"GET /v1/unfiltered", roles.Look, unlisted}})
	for token, statuses := range map[string][]int{"admin": {200, 200}, "approver": {403, 200}, "viewer": {403, 403}, "blogger": {403, 403}, "": {401, 401}} {
		for i, call := range []string{"GET /v1/forgotten", "GET /v1/unfiltered"} {
			assert.Equal(t, statuses[i], send(t, handler, call, "", "Bearer "+token).Code, "%s as %q", call, token)
		}
	}
}
