package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/client"

	"writegate/classify"
)

func (s *mysqlSource) lookUp(ctx context.Context, name classify.Object) (found presence, err error) {
	if s.conn == nil {
		return notable, errNoSession
	}
	if name.Schema == "" || name.Name == "" {
		return absent, nil
	}
	err = s.use(ctx, func(conn *client.Conn) (err error) {
		found, err = s.lookUpOn(conn, name)
		return err
	})
	return found, err
}

// lookUpOn gives each query both parts of the name as constants, so that the server opens only that table.
func (s *mysqlSource) lookUpOn(conn *client.Conn, name classify.Object) (presence, error) {
	ask := func(query string) ([][]string, error) {
		return mysqlRows(conn, fmt.Sprintf(query, name.Schema, name.Name))
	}
	if name.Function {
		rows, err := ask("SELECT 1 FROM information_schema.routines WHERE routine_schema = '%s' AND routine_name = '%s' AND routine_type = 'FUNCTION'")
		if len(rows) > 0 {
			return notable, err
		}
		return absent, err
	}
	rows, err := ask("SELECT table_type, engine FROM information_schema.tables WHERE table_schema = '%s' AND table_name = '%s'")
	if len(rows) == 0 {
		return absent, err
	}
	if len(rows) > 1 || rows[0][0] != "BASE TABLE" || !slices.Contains(s.reader.transactional, rows[0][1]) {
		return notable, nil
	}
	if s.reader.readsTriggers {
		rows, err := ask("SELECT 1 FROM information_schema.triggers WHERE event_object_schema = '%s' AND event_object_table = '%s'")
		if err != nil || len(rows) > 0 {
			return notable, err
		}
	}
	if s.server.MariaDB && !s.reader.sequenceDefaults {
		rows, err := ask("SELECT 1 FROM information_schema.columns WHERE table_schema = '%s' AND table_name = '%s' " +
			"AND (column_default LIKE '%%nextval(%%' OR column_default LIKE '%%setval(%%')")
		if err != nil || len(rows) > 0 {
			return notable, err
		}
	}
	return plainTable, nil
}
