package stories

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/test/lab"
)

func TestLongCardGetsItsNumbersInBatches(t *testing.T) {
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t)
	const length = 600
	write := batching(t, p, classify.Postgres).Go(strings.Repeat("INSERT INTO notes (body) VALUES ('x');", length))
	var card activity.Entry
	lab.Until(t, "the count", func() bool {
		card = p.Card(t)
		return !card.Counting
	})
	assert.False(t, slices.ContainsFunc(card.Statements, func(s activity.Statement) bool { return s.Impact == nil }))
	assert.Less(t, card.Revision, length/2)
	p.Reject(t, card.ID)
	write.Denied(t, engine.Rejected)
}

func TestPlanRunsLikeStatementsAsOftenAsItHasThem(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		const insert, length = "INSERT INTO notes (body) VALUES ('again')", 40
		approvedPlan(t, p, slices.Repeat([]string{insert}, length)...)
		agent := batching(t, p, dialect)
		agent.Exec(t, strings.Repeat(insert+";", 18))
		agent.Exec(t, "BEGIN")
		agent.Exec(t, insert)
		p.Connect(t).Exec(t, insert)
		agent.Exec(t, "ROLLBACK")
		for range length - 19 {
			agent.Exec(t, insert)
		}
		boundAsks(t, p, agent.Go(insert))
		assert.Equal(t, fmt.Sprint(length), agent.Value(t, "SELECT count(*) FROM notes WHERE body = 'again'"))
	})
}

func TestTableThatHasJustStoppedRollingBackAsks(t *testing.T) {
	p := lab.Start(t, classify.MySQL)
	p.DB.Exec(t, "CREATE TABLE heap (id int PRIMARY KEY)")
	p.Unlock(t, "--mode", "auto-accept-edits")
	agent := p.Connect(t)
	require.EqualValues(t, 1, agent.Exec(t, "INSERT INTO heap VALUES (1)"))
	p.DB.Exec(t, "ALTER TABLE heap ENGINE = MyISAM")
	boundAsks(t, p, agent.Go("INSERT INTO heap VALUES (2)"))
}
