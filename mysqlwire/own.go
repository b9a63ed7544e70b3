package mysqlwire

import (
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/mysqlwire/guard"
)

// ownStatements runs the guard's statements.
type ownStatements struct{ session *session }

func (o ownStatements) Exec(sql string) (guard.Reply, error) { return o.session.own(sql, nil) }

func (o ownStatements) Ping() (guard.Reply, error) {
	o.session.left.disturbed = true
	x := exchange{mute: true}
	err := o.session.roundTrip(&x, mysql.COM_PING, nil)
	return x.Reply, err
}

// own runs a statement that the client never sees. table, if not nil, gets its rows.
func (s *session) own(sql string, table *collector) (guard.Reply, error) {
	if err := s.saveDiagnostics(table != nil); err != nil {
		return guard.Reply{}, err
	}
	return s.unseen(sql, table)
}

func (s *session) unseen(sql string, table *collector) (guard.Reply, error) {
	x := exchange{mute: true, table: table}
	err := s.roundTrip(&x, mysql.COM_QUERY, []byte(sql))
	return x.Reply, err
}

// must runs a statement of the proxy's own that the session cannot do without.
func (s *session) must(sql string) error {
	reply, err := s.own(sql, nil)
	if err == nil && reply.Failure != nil {
		return fmt.Errorf("%s failed: %s", sql, reply.Failure.Message)
	}
	return err
}

// values reads expressions that need no table. NULL is empty.
func (s *session) values(expressions ...string) ([]string, error) {
	table := &collector{limit: 1}
	reply, err := s.own(selectValues(expressions), table)
	if err != nil {
		return nil, err
	}
	if reply.Failure != nil {
		return nil, fmt.Errorf("cannot read the session's settings: %s", reply.Failure.Message)
	}
	if len(table.Rows) != 1 || len(table.Columns) != len(expressions) {
		return nil, errBadReply
	}
	return texts(table.Rows[0]), nil
}

// selectValues is immune to character_set_results and sql_select_limit.
func selectValues(expressions []string) string {
	sql := "SELECT"
	for _, expression := range expressions {
		sql += " CAST(CONVERT(" + expression + " USING utf8mb4) AS BINARY),"
	}
	return sql[:len(sql)-1] + " LIMIT 1"
}

func texts(row []*string) []string {
	values := make([]string, len(row))
	for i, cell := range row {
		if cell != nil {
			values[i] = *cell
		}
	}
	return values
}

// literal spells UTF-8 text so that no sql_mode or character set reads it otherwise.
func literal(text string) string { return fmt.Sprintf("_utf8mb4 x'%x'", text) }
