package gate

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/locks"
)

// comparablePeer answers the query for a session's settings, so that its cards can be joined.
type comparablePeer struct{ quietPeer }

func (comparablePeer) Query(ctx context.Context, sql string, rows int, params []int) (*engine.Table, error) {
	if !strings.HasPrefix(sql, "SELECT 'roles'") {
		return quietPeer{}.Query(ctx, sql, rows, params)
	}
	return &engine.Table{Rows: [][]*string{{new("roles"), new("owner/owner")}}}, nil
}

func TestLateApprovalExpiresIfItIsNotSentAgain(t *testing.T) {
	b := newBench(t, func(cfg *config.Config, _ *Parts) { cfg.Approvals.Hold = time.Millisecond })
	require.NoError(t, b.Unlock("ops", locks.Supervised, time.Hour))
	s := b.open(t)
	send := func() (id string) {
		request := newRequest(s, "DELETE FROM notes WHERE id = 1")
		request.Database = comparablePeer{}
		permit, denial := ask(t.Context(), s, request, func(held string) { id = held })
		require.Nil(t, permit)
		require.Equal(t, engine.StillWaiting, denial.Code)
		return id
	}
	id := send()
	require.NoError(t, b.decide(id, approvals.Decision{Approve: true, Operator: "ops"}))
	after := func(wait time.Duration) (*approvals.Request, time.Time) {
		then := time.Now().Add(wait)
		b.gate.sweepCards(then)
		request, err := b.gate.Store.Head(t.Context(), id)
		require.NoError(t, err)
		return request, then
	}

	approved, then := after(5 * time.Minute)
	assert.True(t, approved.AwaitsCall(approved.Epoch, then))
	expired, then := after(10 * time.Minute)
	assert.False(t, approved.AwaitsCall(approved.Epoch, then), "no call may take it before the sweep either")
	assert.Equal(t, activity.Expired, expired.Status)
	assert.NotEqual(t, id, send())
}
