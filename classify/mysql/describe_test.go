package mysql_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify"
	"writegate/internal/testdb"
)

func TestDescribingAViewThatMayRunItsFunctionIsUnfenced(t *testing.T) {
	s := newShop(t, func(db *testdb.DB) {
		db.Exec(t, `CREATE VIEW rounded AS SELECT ROUND(1.5, add_note('x')) AS n; CREATE VIEW over_rounded AS SELECT n FROM rounded;
			CREATE VIEW repeated AS SELECT REPEAT('a', n) AS r FROM noting_view`)
	})
	conn := session(t, s.DB)
	notes := func() string { return s.Value(t, "SELECT COUNT(*) FROM notes") }
	for sql, eager := range map[string]bool{
		"DESCRIBE rounded": true, "SHOW FULL COLUMNS FROM over_rounded": true, "SHOW CREATE TABLE repeated": true,
		"SHOW CREATE VIEW " + s.Name + ".rounded": true, "SHOW TABLE STATUS": true,
		"SELECT * FROM information_schema.columns WHERE table_schema = DATABASE()": true,
		"DESCRIBE orders": false, "DESCRIBE noting_view": false, "DESCRIBE nested_view": false, "SHOW FULL TABLES": false,
	} {
		v := s.classifier.Classify(sql, s.env)
		assert.Equal(t, classify.Read, v.Kind, sql)
		unfenced := v.Statements[0].Is(classify.Unfenced)
		assert.Equal(t, eager && s.MariaDB, unfenced, sql)
		before := notes()
		run(t, conn, sql)
		assert.True(t, unfenced || notes() == before, "the server wrote in %s", sql)
	}
}
