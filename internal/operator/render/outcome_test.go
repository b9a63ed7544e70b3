package render

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"writegate/internal/activity"
)

func TestStandingLeadsWithTheOutcome(t *testing.T) {
	for want, entry := range map[string]activity.Entry{
		"succeeded":           {Status: activity.Succeeded},
		"rejected":            {Status: activity.Rejected},
		"running":             {Status: activity.Running, Outcome: activity.Uncommitted},
		"open":                {Status: activity.Succeeded, Outcome: activity.Uncommitted},
		"committed":           {Status: activity.Succeeded, Outcome: activity.Committed},
		"rolled back":         {Status: activity.Succeeded, Outcome: activity.RolledBack},
		"rolled back, failed": {Status: activity.Failed, Outcome: activity.RolledBack},
		"unknown":             {Status: activity.Succeeded, Outcome: activity.InDoubt},
	} {
		assert.Equal(t, want, Standing(&entry).Text)
		assert.Contains(t, ActivityRow(&entry), Standing(&entry))
		assert.Contains(t, Terminal{Width: 100}.Headline(&entry, time.Now()), want)
	}
}

func TestAPartialEntrySaysWhichStatementsStand(t *testing.T) {
	entry := &activity.Entry{Status: activity.Failed, Outcome: activity.Partial, Statements: []activity.Statement{
		{SQL: "DELETE FROM a", Outcome: activity.Committed},
		{SQL: "COMMIT"},
		{SQL: "DELETE FROM b", Outcome: activity.Committed},
		{SQL: "DELETE FROM b", Outcome: activity.Committed},
		{SQL: "DELETE FROM b", Outcome: activity.RolledBack},
	}}
	assert.Equal(t, "[5 statements; statements 1, 3-4 stand] DELETE FROM a", gist(entry))
	card := strings.Join(Terminal{Width: 100}.Card(entry), "\n")
	assert.Contains(t, card, "partial: only some of it stands (statements 1, 3-4 stand)")
	assert.Regexp(t, `(?s)DELETE FROM a\s+Outcome +committed\n.*DELETE FROM b\s+Outcome +committed: 3-4\s+Outcome +rolled back: 5`, card)
}
