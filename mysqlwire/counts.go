package mysqlwire

import (
	"errors"
	"strconv"
	"strings"

	"writegate/mysqlwire/guard"
)

// counted are the status variables behind guard.Counts.
var counted = []string{
	"Com_insert", "Com_insert_select", "Com_replace", "Com_replace_select", "Com_update", "Com_update_multi",
	"Com_delete", "Com_delete_multi", "Com_rollback", "Handler_rollback", "Com_savepoint",
}

var countsQuery = "SHOW SESSION STATUS WHERE Variable_name IN ('" + strings.Join(counted, "', '") + "')"

// Counts implements guard.Server.
func (o ownStatements) Counts() (counts guard.Counts, err error) {
	table := &collector{limit: len(counted)}
	if _, err := o.session.own(countsQuery, table); err != nil {
		return counts, err
	}
	if len(table.Rows) < len(counted) {
		// SHOW obeys sql_select_limit, and takes no LIMIT.
		table = &collector{limit: len(counted)}
		view := preview{session: o.session}
		if err := view.liftSelectLimit(); err != nil {
			return counts, err
		}
		if _, err := o.session.own(countsQuery, table); err != nil {
			return counts, err
		}
		if err := view.close(); err != nil {
			return counts, err
		}
	}
	if len(table.Rows) != len(counted) || len(table.Columns) != 2 {
		return counts, errors.New("the second guard failed: the server does not say how many writes the session has run")
	}
	for _, row := range table.Rows {
		// A wide character_set_results pads ASCII with zeros.
		cells := texts(row)
		name := strings.ReplaceAll(cells[0], "\x00", "")
		n, err := strconv.ParseInt(strings.ReplaceAll(cells[1], "\x00", ""), 10, 64)
		switch {
		case err != nil:
			return counts, errBadReply
		case strings.HasSuffix(name, "_rollback"):
			counts.Rollbacks += n
		case strings.HasSuffix(name, "_savepoint"):
			counts.Savepoints += n
		default:
			counts.Writes += n
		}
	}
	return counts, nil
}
