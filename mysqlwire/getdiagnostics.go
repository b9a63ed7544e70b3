package mysqlwire

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

var (
	getDiagnostics  = regexp.MustCompile(`(?is)^(?:\s|/\*[^!].*?\*/)*GET\s+(?:CURRENT\s+)?DIAGNOSTICS\s+(?:CONDITION\s+(\d+)\s+)?(.*?)[\s;]*$`)
	diagnosticsItem = regexp.MustCompile(`^\s*(@[\w$.]+)\s*=\s*(\w+)\s*$`)
)

// restateGet makes GET DIAGNOSTICS a SET of what the proxy has kept. It leaves any other form to the server.
func (d *diagnostics) restateGet(t *step) {
	match := getDiagnostics.FindStringSubmatch(string(t.sql))
	if match == nil || !d.saved && (d.raised || match[1] != "") {
		return
	}
	items := map[string]string{"NUMBER": strconv.Itoa(len(d.conditions)), "ROW_COUNT": strconv.FormatInt(d.rowCount, 10)}
	if match[1] != "" {
		n, _ := strconv.Atoi(match[1])
		if n < 1 || n > len(d.conditions) {
			return
		}
		c := d.conditions[n-1]
		items = map[string]string{
			"MYSQL_ERRNO": strconv.Itoa(c.code), "MESSAGE_TEXT": literal(c.message),
			"RETURNED_SQLSTATE": literal(cmp.Or(c.state, mysql.MySQLState[uint16(c.code)], mysql.DEFAULT_MYSQL_STATE)),
		}
	}
	var assignments []string
	for text := range strings.SplitSeq(match[2], ",") {
		item := diagnosticsItem.FindStringSubmatch(text)
		if item == nil || items[strings.ToUpper(item[2])] == "" {
			return
		}
		assignments = append(assignments, item[1]+" = "+items[strings.ToUpper(item[2])])
	}
	t.replace([]byte("SET " + strings.Join(assignments, ", ")))
}
