package gate

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/config"
	"writegate/internal/store"
	"writegate/locks"
)

// noWithdrawals is a store that fails whenever a request is withdrawn.
type noWithdrawals struct{ store.Store }

func (n noWithdrawals) Put(ctx context.Context, request *approvals.Request, durability store.Durability) error {
	if request.Status == activity.Withdrawn {
		return errors.New("no space left on device")
	}
	return n.Store.Put(ctx, request, durability)
}

func TestFaultEndedCallCannotBeApproved(t *testing.T) {
	b := newBench(t, func(_ *config.Config, parts *Parts) { parts.Store = noWithdrawals{parts.Store} })
	s := b.open(t)
	require.NoError(t, b.Unlock("ops", locks.Supervised, time.Hour))
	var held string
	_, denial := ask(t.Context(), s, newRequest(s, insertNote), func(id string) {
		held = id
		s.Withdraw()
	})
	require.NotNil(t, denial)
	assert.ErrorIs(t, b.decide(held, approvals.Decision{Approve: true, Operator: "ops"}), approvals.ErrNotPending)
}
