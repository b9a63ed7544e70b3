package stories

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify"
	"writegate/test/lab"
)

func TestUndoGivesNoRowToAnotherParent(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p, agent := undoable(t, dialect, ledger+`;
			CREATE TABLE replies (id int PRIMARY KEY, remark int, FOREIGN KEY (remark) REFERENCES remarks (id) ON DELETE CASCADE);
			CREATE TABLE marks (id int PRIMARY KEY, ledger int, FOREIGN KEY (ledger) REFERENCES ledger (id) ON DELETE SET NULL);
			INSERT INTO remarks VALUES (1, 1), (2, 2), (3, 3);
			INSERT INTO replies SELECT * FROM remarks;
			INSERT INTO marks SELECT * FROM remarks`)
		write := p.Commit(t, agent, "DELETE FROM ledger WHERE id < 4")
		// A new row takes the key 1, and row 2 is put back as it was.
		p.DB.Exec(t, "INSERT INTO ledger (id, amount) VALUES (1, 99), (2, 20)")
		assert.Contains(t, p.Fails(t, "undo", write), "remarks 1 (the row of ledger that it referred to is not restored)")

		p.Undo(t, write, "--skip-changed")
		assert.Equal(t, []string{"99", "20", "30"}, amounts(t, p))
		for _, rows := range []string{"remarks", "replies", "marks WHERE ledger IS NOT NULL"} {
			assert.Equal(t, []string{"2", "3"}, p.DB.Column(t, "SELECT id FROM "+rows+" ORDER BY id"), rows)
		}
	})
}

func TestUndoSaysThatAFunctionsWritesStay(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p, agent := undoable(t, dialect, ledger)
		warnings := func(sql string) string { return strings.Join(p.AskUndo(t, p.Commit(t, agent, sql)).Warnings, " ") }
		assert.Contains(t, warnings("UPDATE ledger SET amount = add_note('x') WHERE id = 1"), "functions changed")
		assert.NotContains(t, warnings("UPDATE ledger SET amount = abs(amount) + 1 WHERE id = 2"), "functions changed")
	})
}
