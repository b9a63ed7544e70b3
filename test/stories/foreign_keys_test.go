package stories

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify"
	"writegate/internal/contention"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

func TestMySQLFindsForeignKeysWhateverTheNamesAndPrivileges(t *testing.T) {
	t.Parallel()
	for _, process := range []string{"its own", "a role's", "none"} {
		db := testdb.New(t, classify.MySQL)
		families := map[string][]string{"Plain": {"Plain_child", "a-b/c @0041"}, "odd $-name": {"second"}, "é": {"third"}, "mixed": {"fourth", "ü"}}
		for i := range 55 {
			families["hub"] = append(families["hub"], fmt.Sprint("spoke", i))
		}
		for parent, children := range families {
			db.Exec(t, fmt.Sprintf("CREATE TABLE `%[1]s` (id int PRIMARY KEY); INSERT INTO `%[1]s` VALUES (1)", parent))
			for _, child := range children {
				rule := "CASCADE"
				if strings.HasPrefix(child, "spoke") && child != "spoke9" { // which is listed last
					rule = "RESTRICT"
				}
				db.Exec(t, fmt.Sprintf("CREATE TABLE `%s` (p int, FOREIGN KEY (p) REFERENCES `%s` (id) ON DELETE %s)", child, parent, rule))
				if rule == "CASCADE" {
					db.Exec(t, fmt.Sprintf("INSERT INTO `%s` VALUES (1), (1)", child))
				}
			}
		}
		account := narrowAccount(t, db, "SELECT, INSERT, UPDATE, DELETE, TRIGGER")
		switch process {
		case "its own":
			db.Exec(t, "GRANT PROCESS ON *.* TO "+db.Name)
		case "a role's":
			db.Exec(t, fmt.Sprintf("CREATE ROLE IF NOT EXISTS %[1]s; GRANT PROCESS ON *.* TO %[1]s; GRANT %[1]s TO %[2]s", contention.MySQLRole, db.Name))
		}
		p := lab.StartOn(t, account)
		p.Unlock(t)
		for parent, rows := range map[string]int{"Plain": 5, "odd $-name": 3, "é": 3, "mixed": 5, "hub": 3} {
			write := p.Connect(t).Go("DELETE FROM `" + parent + "` WHERE id = 1")
			p.Approve(t, p.Card(t).ID, "--max-rows", "1")
			assert.ErrorContains(t, write.Fails(t), fmt.Sprintf("touched %d rows", rows), parent)
		}
	}
}
