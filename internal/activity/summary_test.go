package activity

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify/harm"
)

func TestSummary(t *testing.T) {
	drops := []harm.Harm{{Kind: harm.LosesData, What: "drops a table"}}
	deletion := Statement{
		Effect: &Effect{Verb: "DELETE", Tables: []string{"a", "b"}, ChangesRows: true, Harms: []harm.Harm{harm.DeletesRows}},
		Impact: &Impact{Rows: new(int64(1)), TotalRows: new(int64(1001)), Exact: true},
	}
	assert.Equal(t, &Summary{Title: "DELETE a (with b)", Rows: new(int64(1001)), Exact: true, Total: "1,001 rows, 1,000 by cascade"},
		Summarize([]Statement{deletion}))
	assert.Equal(t, "1,001 rows, 1,000 by cascade", Summarize([]Statement{{SQL: "BEGIN"}, deletion, {SQL: "COMMIT"}}).Total)
	assert.Nil(t, Summarize([]Statement{{SQL: "SELECT 1"}}))

	summary := Summarize([]Statement{
		{Effect: &Effect{Verb: "CREATE TABLE", Tables: []string{"t"}}},
		deletion,
		deletion,
		{Effect: &Effect{Verb: "DROP TABLE", Tables: []string{"orders"}, Harms: drops}, Impact: &Impact{Rows: new(int64(500))}},
		{Effect: &Effect{Verb: "UPDATE", Tables: []string{"a"}, ChangesRows: true}},
	})
	assert.Equal(t, &Summary{
		Title: "DROP TABLE orders; DELETE a (with b); CREATE TABLE t; and 1 other command",
		Rows:  new(int64(2002)), Total: "2,002 rows, 2,000 by cascade, with 1 write not counted",
		Dangers: []Danger{
			{First: 4, Last: 4, Kind: harm.LosesData, Text: "DROP TABLE orders: drops a table"},
			{First: 2, Last: 3, Kind: harm.LosesData, Text: "DELETE a (with b): deletes rows"},
		},
	}, summary)
}
