package stories

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify"
	"writegate/test/lab"
)

func TestUndoLooksForReferencesToAChangedColumn(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p, agent := undoable(t, dialect, `CREATE TABLE codes (id int PRIMARY KEY, code int UNIQUE, n int);
			CREATE TABLE uses (code int, FOREIGN KEY (code) REFERENCES codes (code) ON UPDATE CASCADE);
			INSERT INTO codes VALUES (1, 10, 0)`)
		recode := p.Commit(t, agent, "UPDATE codes SET code = 11 WHERE id = 1")
		count := p.Commit(t, agent, "UPDATE codes SET n = 1 WHERE id = 1")
		p.DB.Exec(t, "INSERT INTO uses VALUES (11)")
		p.Undo(t, count)
		assert.Equal(t, "0", p.DB.Value(t, "SELECT n FROM codes"))
		assert.Contains(t, p.Fails(t, "undo", recode), "a row of uses refers to it")
	})
}
