package control

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/activity"
	"writegate/internal/operator/history"
	"writegate/internal/operator/roles"
	"writegate/internal/store/storetest"
)

func TestPagesOfAnOperatorWithSomeConnectionsAreFull(t *testing.T) {
	backend := newFake(t)
	var own []string
	for _, connection := range []string{"shop", "blog", "blog", "shop", "blog", "blog"} {
		request := storetest.Request("x", activity.Refused)
		request.Connection = connection
		if storetest.Put(t, backend.history.Requests, request); connection == "shop" {
			own = append(own, request.ID)
		}
	}
	viewer := roles.Grant{Role: roles.Viewer, Connections: []string{"shop"}}.To("vi")
	handler := HandlerFor(backend, func(*http.Request) (roles.Operator, error) { return viewer, nil })
	client, filter := NewClient(listen(t, handler), ""), activity.Filter{Limit: 1, Writes: true}
	for _, want := range []string{own[1], own[0]} {
		page := client.Page(t.Context(), filter)
		entries, err := history.Collect(page.Entries)
		require.NoError(t, err)
		require.Len(t, entries, 1)
		assert.Equal(t, want, entries[0].ID)
		filter.Before = page.Next
	}
	assert.Zero(t, filter.Before)

	for query, want := range map[string]int{
		"since=2027-01-04": http.StatusOK, "table=t&key=1": http.StatusForbidden, "key=1": http.StatusBadRequest,
		"before=junk": http.StatusBadRequest, "writes=perhaps": http.StatusBadRequest, "text=%00": http.StatusBadRequest,
	} {
		assert.Equal(t, want, send(t, handler, "GET /v1/activity?"+query, "", "").Code, query)
	}
}
