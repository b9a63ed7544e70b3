package stories

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/test/lab"
)

func TestSampleShowsAChangeDeepInAValue(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.DB.Exec(t, "CREATE TABLE pages (id int PRIMARY KEY, body text)")
		p.DB.Exec(t, "INSERT INTO pages VALUES (1, '"+strings.Repeat("x", 500)+"old'), (2, '"+strings.Repeat("x", 9000)+"old')")
		p.Unlock(t)
		p.Connect(t).Go("UPDATE pages SET body = replace(body, 'old', 'new') WHERE id > 0")
		var impact *activity.Impact
		lab.Until(t, "the sample", func() bool {
			impact = p.Card(t).Statements[0].Impact
			return impact != nil
		})
		require.NotNil(t, impact.Sample, impact.Note)
		rows := impact.Sample.Rows
		assert.Regexp(t, "^…x+old$", *rows[0].Before[1])
		assert.Regexp(t, "^…x+new$", *rows[0].After[1])
		assert.Contains(t, *rows[1].After[1], "not compared")
	})
}

func TestCardEndsWithTheLock(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres, lab.Set("approvals.timeout", "30m"))
	p.Unlock(t, "--for", "5m")
	p.Connect(t).Go("DELETE FROM orders WHERE id = 1")
	card := p.Card(t)
	assert.True(t, card.EndsWithLock)
	assert.Less(t, card.Deadline.Sub(card.Time), 5*time.Minute)

	p.Unlock(t, "--for", "2h")
	assert.False(t, p.Card(t).EndsWithLock)
}
