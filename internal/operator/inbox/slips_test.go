package inbox

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify/harm"
	"writegate/internal/activity"
	"writegate/internal/operator/control"
)

func (d *desk) revised(change func(card *activity.Entry)) {
	card := *d.card
	change(&card)
	d.send(control.Event{Name: control.CardEvent, Entry: &card})
}

func TestTypingApprovesNothing(t *testing.T) {
	for _, text := range []string{"and", "aa", "data", "ba", "ja", " a", "Ay", "na", "pa", "okay"} {
		d := newDesk(t, "one")
		d.typed(text)
		d.wait(linger)
		assert.Empty(t, d.sent, text)
	}
}

func TestEarlyRejectionTakesItsReason(t *testing.T) {
	d := newDesk(t)
	d.arrive("one", "DELETE FROM t")
	d.typed("r")
	d.wait(linger)
	d.typed("a")
	d.wait(linger)
	d.typed("\n")
	assert.Equal(t, []string{"one reject a"}, d.sent)
}

func TestDestructiveStatementLeadsAndNeedsASecondKey(t *testing.T) {
	d := newDesk(t, "one")
	d.revised(func(card *activity.Entry) {
		card.Statements = make([]activity.Statement, 300)
		for i := range card.Statements {
			card.Statements[i].SQL = fmt.Sprint("SELECT ", i)
		}
		card.Statements[176] = activity.Statement{SQL: "ALTER TABLE t DROP c", Effect: &activity.Effect{
			Verb: "ALTER TABLE", Tables: []string{"t"}, Harms: []harm.Harm{{Kind: harm.LosesData, What: "drops a column"}},
		}}
	})
	assert.Contains(t, d.screen(), "#177 ALTER TABLE t: drops a column")
	d.deliberately("d")
	assert.Contains(t, d.screen(), "ALTER TABLE t DROP c")
	d.deliberately("a")
	assert.Contains(t, d.screen(), "It is destructive")
	assert.Empty(t, d.sent)
	d.deliberately("y")
	assert.Equal(t, []string{"one approve"}, d.sent)
}

func TestGrownBoundTakesAnApprovalBack(t *testing.T) {
	d := newDesk(t, "one")
	d.revised(func(card *activity.Entry) { card.Revision, card.MaxRows = 1, new(int64(1000)) })
	d.typed("a")
	d.revised(func(card *activity.Entry) {
		card.Revision, card.MaxRows, card.Bound = 2, new(int64(5500)), "5,500 rows"
	})
	d.wait(linger)
	assert.Empty(t, d.sent)
	assert.Contains(t, d.screen(), "Bound: 5,500 rows")
	d.deliberately("a")
	assert.Equal(t, 2, d.approval.Revision)
}

func TestEditIsPreviewedAndOutlivesItsCard(t *testing.T) {
	d := newDesk(t)
	sql := strings.Repeat("SELECT 1;\n", 150) + "DELETE FROM t WHERE a;\n" + strings.Repeat("SELECT 2;\n", 150)
	d.arrive("one", sql)
	d.enter(editing)
	d.send(edited{id: "one", original: sql, sql: strings.Replace(sql, " WHERE a", "", 1)})
	assert.Contains(t, d.screen(), "- │ DELETE FROM t WHERE a;\n+ │ DELETE FROM t;")
	assert.Contains(t, d.screen(), "a warning of the edit")

	d.leave("one")
	d.arrive("retry", sql)
	d.typed("\n")
	assert.Contains(t, d.screen(), "edit your draft")
}

func TestStalledApprovalGivesTheCardBack(t *testing.T) {
	d := newDesk(t, "one")
	d.refusal = context.DeadlineExceeded
	d.deliberately("a")
	assert.Contains(t, d.screen(), "did not answer in 30s")
	assert.Contains(t, d.screen(), "a approve")
}
