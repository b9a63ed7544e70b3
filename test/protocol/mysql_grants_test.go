package protocol

import (
	"regexp"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

func TestMySQLShowGrantsHasNoPasswordHash(t *testing.T) {
	t.Parallel()
	db := testdb.Private(t, classify.MySQL, testdb.Options{})
	db.Exec(t, "CREATE USER narrow IDENTIFIED BY 'narrow' WITH MAX_USER_CONNECTIONS 90; GRANT ALL ON "+db.Name+".* TO narrow")
	upstream := testdb.URL(classify.MySQL, "narrow", "narrow", db.Server.Addr, db.Name)
	p := lab.StartOn(t, db, lab.Set("connections.shop.upstream", upstream))
	c := mysqlConnect(t, p.URL(lab.Agent))

	want, clause := lab.Connect(t, upstream).Query(t, "SHOW GRANTS"), regexp.MustCompile(` IDENTIFIED BY PASSWORD '\*\w{40}'`)
	require.Equal(t, db.MariaDB, clause.MatchString(want[0][0]), want)
	want[0][0] = clause.ReplaceAllString(want[0][0], "")
	c.run("PREPARE s FROM 'SHOW GRANTS'")
	texts := []string{"SHOW GRANTS", "show grants for current_user()", "EXECUTE s"}
	if db.MariaDB {
		texts = append(texts, "EXECUTE IMMEDIATE 'SHOW GRANTS'", "SET STATEMENT max_statement_time = 9 FOR SHOW GRANTS")
	}
	for _, sql := range texts {
		assert.Equal(t, want, c.rows(sql)[1:], sql)
	}

	id := c.prepare("SHOW GRANTS")
	for _, cursor := range []byte{0, 1} {
		c.send(mysqlExecute(id, cursor, ""), mysqlCommand(mysql.COM_STMT_FETCH, string(id)+"\x09\x00\x00\x00"))
		reply := strings.Join(c.replies(), "\n")
		assert.Contains(t, reply, want[0][0])
		assert.NotContains(t, reply, "IDENTIFIED")
	}

	c.run("SET character_set_results = utf16")
	c.send(mysqlQuery("SHOW GRANTS"))
	assert.NotContains(t, strings.ReplaceAll(strings.Join(c.replies(), ""), "\x00", ""), "IDENTIFIED")
}
