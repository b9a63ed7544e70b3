package impact

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify"
)

func TestOnlyAnUpdateOfAnIndexedColumnAsksMySQLForEveryForeignKey(t *testing.T) {
	each(t, func(t *testing.T, d *desk) {
		d.define("CREATE TABLE shelf (id int PRIMARY KEY, aisle int, bay int, note int, UNIQUE (aisle, bay))")
		d.define("CREATE TABLE box (id int PRIMARY KEY, aisle int, bay int, FOREIGN KEY (aisle, bay) REFERENCES shelf (aisle, bay) ON UPDATE CASCADE)")
		d.do("BEGIN")
		d.do("INSERT INTO shelf VALUES (1, 1, 1, 0)")
		d.do("INSERT INTO box VALUES (1, 1, 1), (2, 1, 1)")
		known := &Known{}
		measured, _ := d.measure(known, Step{Count: true}, "UPDATE shelf SET note = 1 WHERE id = 1")
		assert.EqualValues(t, 1, measured.Rows)
		if d.Dialect == classify.MySQL {
			assert.Nil(t, known.keys)
		}
		measured, _ = d.measure(known, Step{Count: true}, "UPDATE shelf SET note = 2, BAY = 2 WHERE id = 1")
		assert.EqualValues(t, 3, measured.Rows)
		d.do("ROLLBACK")
	})
}
