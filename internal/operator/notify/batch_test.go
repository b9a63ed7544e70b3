package notify

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify/harm"
	"writegate/internal/activity"
	"writegate/internal/config"
)

func TestBatchIsNamedWithoutTheAgentsText(t *testing.T) {
	card := &activity.Entry{Tool: "UPDATE", Statements: []activity.Statement{
		{SQL: "BEGIN"},
		{Effect: &activity.Effect{Verb: "UPDATE", Tables: []string{"customers"}}},
		{Effect: &activity.Effect{Verb: "DELETE", Tables: []string{"orders"}, Harms: []harm.Harm{harm.DeletesRows}}},
	}}
	m := &message{Event: config.Held, Request: summarize(card)}
	assert.Contains(t, m.sentence(), "A batch of 3 statements (DELETE; UPDATE)")
	assert.Empty(t, m.Request.Title)
	assert.Equal(t, "DELETE orders; UPDATE customers", m.withSQL(card).Request.Title)
}
