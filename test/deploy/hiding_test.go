package deploy

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/test/lab"
)

func TestAnAgentsAccountHidesWhatTheManualSays(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		blocks := codeBlocks(t, "docs/running.md", "sql")
		recipe := slices.IndexFunc(blocks, func(sql string) bool {
			return strings.Contains(sql, lab.Pick(dialect, "ROLE support", "USER 'support'"))
		})
		user, orders := p.DB.Name+"_support", lab.Pick(dialect, "orders", "own_orders")
		p.DB.Exec(t, strings.NewReplacer("support", user, "10.0.0.5", "127.0.0.1").Replace(blocks[recipe]))

		before, other := p.Connect(t), lab.Connect(t, p.URL(lab.ReadOnlyAgent))
		p.Reload(t, lab.Set("agents.coder.accounts.shop", map[string]string{"user": user, "password": "PASSWORD"}))
		lab.Until(t, "the session on the old account to end", func() bool {
			_, err := before.Go("SELECT 1").Wait(t)
			return err != nil
		})
		assert.Equal(t, "4", other.Value(t, "SELECT count(email) FROM customers"))

		agent := p.Connect(t)
		assert.Equal(t, "5", agent.Value(t, "SELECT count(name) FROM customers"))
		assert.Equal(t, "3", agent.Value(t, "SELECT count(*) FROM "+orders))
		assert.ErrorContains(t, agent.Go("SELECT email FROM customers").Fails(t), "denied")
		assert.Error(t, agent.Go(lab.CountNotes).Fails(t))

		p.Unlock(t)
		write := agent.Go("UPDATE " + orders + " SET status = 'void'")
		lab.Until(t, "the impact", func() bool { return p.Card(t).Statements[0].Impact != nil })
		card, err := json.Marshal(p.Card(t))
		require.NoError(t, err)
		assert.NotContains(t, string(card), "99.99", "another customer's order")
		assert.EqualValues(t, 3, p.ApproveCall(t, write))
	})
}
