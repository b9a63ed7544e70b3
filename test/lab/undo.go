package lab

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/internal/activity"
)

// Commit sends a write that needs no approval, and gives its id once the record says that it committed.
func (p *Proxy) Commit(t testing.TB, agent *Session, sql string) string {
	t.Helper()
	agent.Exec(t, sql)
	return p.AwaitOutcome(t, sql, activity.Committed).ID
}

// AskUndo gives the card that takes back a write.
func (p *Proxy) AskUndo(t testing.TB, id string, flags ...string) (card activity.Entry) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(p.Run(t, append([]string{"undo", id, "--json"}, flags...)...)), &card))
	return card
}

// Undo takes back a write, and gives the undo's id.
func (p *Proxy) Undo(t testing.TB, id string, flags ...string) string {
	t.Helper()
	card := p.AskUndo(t, id, flags...)
	p.Approve(t, card.ID)
	return card.ID
}
