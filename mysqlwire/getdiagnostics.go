package mysqlwire

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/classify"
	mysqlclass "writegate/classify/mysql"
)

// restateGet makes GET DIAGNOSTICS a SET of what the proxy has kept. It leaves any other form to the server.
func (d *diagnostics) restateGet(t *step, env classify.Env) {
	get, ok := mysqlclass.ParseGetDiagnostics(string(t.sql), env)
	if !ok || !d.saved && (d.raised || get.Condition != "") {
		return
	}
	items := map[string]string{"NUMBER": unsigned(len(d.conditions)), "ROW_COUNT": strconv.FormatInt(d.rowCount, 10)}
	if get.Condition != "" {
		n, _ := strconv.Atoi(get.Condition)
		if n < 1 || n > len(d.conditions) {
			return
		}
		c := d.conditions[n-1]
		items = map[string]string{
			"MYSQL_ERRNO": unsigned(c.code), "MESSAGE_TEXT": literal(c.message),
			"RETURNED_SQLSTATE": literal(cmp.Or(c.state, mysql.MySQLState[uint16(c.code)], mysql.DEFAULT_MYSQL_STATE)),
		}
	}
	var assignments []string
	for _, item := range get.Items {
		if items[item.Name] == "" {
			return
		}
		assignments = append(assignments, item.Variable+" = "+items[item.Name])
	}
	t.replace([]byte("SET " + strings.Join(assignments, ", ")))
}

func unsigned(n int) string { return "CAST(" + strconv.Itoa(n) + " AS UNSIGNED)" }
