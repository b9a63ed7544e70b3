package impact

import (
	"context"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/engine"
	mysqldial "writegate/mysqlwire/dial"
)

// mysqlSession is the state of the client's session that a read's result depends on.
type mysqlSession struct {
	database, timeZone, sqlMode string
	collation, lastInsertID     string
	mariaDB                     bool
	serializable                bool
	foreignKeyChecks            bool
}

// readSession comes before any read of a table. Every MySQL read has a LIMIT, which overrides the
// session's sql_select_limit.
func (d *mysqlDialect) readSession() error {
	if d.session != nil {
		return nil
	}
	rows, err := d.p.lookup("SELECT DATABASE(), @@time_zone, @@sql_mode, 0 /*M! + 1 */, @@foreign_key_checks + 0, @@collation_connection, LAST_INSERT_ID() LIMIT 1")
	if err != nil {
		return err
	}
	row := rows[0]
	session := &mysqlSession{
		database: row[0], timeZone: row[1], sqlMode: row[2], collation: row[5], lastInsertID: row[6],
		mariaDB: row[3] == "1", foreignKeyChecks: row[4] != "0",
	}
	isolation := "transaction_isolation"
	if session.mariaDB {
		isolation = "tx_isolation"
	}
	if rows, err = d.p.lookup("SELECT @@%s LIMIT 1", isolation); err != nil {
		return err
	}
	if session.serializable = rows[0][0] == "SERIALIZABLE"; session.serializable && !d.p.measuring {
		d.p.rows = d.readLatest
	}
	d.session = session
	return nil
}

const doubtSnapshot = "The transaction's snapshot may be older than the rows that the write will see."

// numbers counts the rows that a write would see. In a transaction a read sees a snapshot, and a
// write the latest rows, so the count is taken of both.
func (d *mysqlDialect) numbers(s *selection, query code, f *finding) ([]int64, error) {
	counts, err := d.p.numbers(d.p.rows, query)
	private := s.target.temporary && !s.joined && s.verb != onInsert && !s.where.hasQuery() &&
		!slices.ContainsFunc(s.sets, func(set assignment) bool { return set.value.hasQuery() })
	switch {
	case err != nil:
		return nil, err
	case d.session.serializable:
		f.doubt("Reads in a SERIALIZABLE session lock rows, so another session counted them.")
	case !d.p.inTransaction(), private:
	case slices.ContainsFunc(query, func(t token) bool { return t.kind == variable }): // which the other session lacks
		f.doubt(doubtSnapshot)
	default:
		latest, err := d.p.numbers(d.readLatest, query)
		if err != nil {
			f.doubt(doubtSnapshot)
		} else if !slices.Equal(latest, counts) {
			f.doubt("Other sessions have changed these rows since the transaction's snapshot, or are changing them now.")
			return latest, nil
		}
	}
	return counts, nil
}

func (d *mysqlDialect) readLatest(ctx context.Context, sql string, params []int) (*engine.Table, error) {
	values := make([]*string, len(params))
	for i, param := range params {
		values[i] = d.p.Request.Parts[d.p.part].Params[param]
	}
	return d.latest.query(ctx, &d.p.Job, d.session, sql, values)
}

// describeTime bounds one read of describeApart, with its login.
const describeTime = 5 * time.Second

// describeApart reads information_schema on the second session, since on MySQL such a read would start the
// snapshot of the client's transaction. It gives nil if the client's session is to read it after all.
func (d *mysqlDialect) describeApart(ctx context.Context, sql string) *engine.Table {
	if d.staysInSession || d.session == nil || d.session.mariaDB || !d.p.inTransaction() || !strings.Contains(sql, "information_schema.") {
		return nil
	}
	apart, cancel := context.WithTimeout(ctx, describeTime)
	defer cancel()
	d.staysInSession = true
	if d.latest.conn == nil {
		// With another role it would see other tables.
		const role = "SELECT CAST(CURRENT_ROLE() AS CHAR) LIMIT 1"
		own, err := d.p.session(ctx, role, nil)
		other, otherErr := d.latest.query(apart, &d.p.Job, d.session, role, nil)
		if err != nil || otherErr != nil || texts(own)[0][0] != texts(other)[0][0] {
			return nil
		}
	}
	result, err := d.latest.query(apart, &d.p.Job, d.session, sql, nil)
	if err != nil {
		return nil
	}
	d.staysInSession = false
	return result
}

// latestRows is a read-only session of the preview's own. READ UNCOMMITTED lets it see, without a
// lock, what a write in the client's transaction would: the latest rows, the client's included.
type latestRows struct{ conn *client.Conn }

func (l *latestRows) query(ctx context.Context, job *Job, like *mysqlSession, sql string, values []*string) (_ *engine.Table, err error) {
	fresh := l.conn == nil
	if fresh {
		if l.conn, err = mysqldial.Connect(ctx, job.Upstream); err != nil {
			return nil, err
		}
	}
	socket := l.conn.Conn.Conn
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer func() {
		if recover() != nil { // the library trusts the lengths in the server's packets
			err = errUnreadable
		}
		if !stop() || err != nil {
			l.close()
		}
	}()
	if fresh {
		if err := l.setUp(job, like); err != nil {
			return nil, err
		}
	}
	result, err := l.conn.Execute(sql, anyValues(values)...)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	return tableOf(result)
}

// anyValues undoes the hex in which a request shows bytes that are not text.
func anyValues(values []*string) []any {
	arguments := make([]any, len(values))
	for i, value := range values {
		if value == nil {
			continue
		}
		arguments[i] = *value
		if digits, ok := strings.CutPrefix(*value, "0x"); ok {
			if data, err := hex.DecodeString(digits); err == nil && !utf8.Valid(data) {
				arguments[i] = data
			}
		}
	}
	return arguments
}

func tableOf(result *mysql.Result) (*engine.Table, error) {
	if !result.HasResultset() {
		return &engine.Table{}, nil
	}
	table := &engine.Table{Rows: make([][]*string, result.RowNumber())}
	for column, field := range result.Fields {
		table.Columns = append(table.Columns, string(field.Name))
		for row := range table.Rows {
			var cell *string
			if result.Values[row][column].Value() != nil {
				text, err := result.GetString(row, column)
				if err != nil {
					return nil, err
				}
				cell = new(strings.Clone(text))
			}
			table.Rows[row] = append(table.Rows[row], cell)
		}
	}
	return table, nil
}

// setUp also has the server end a read by itself, since closing the socket does not.
func (l *latestRows) setUp(job *Job, like *mysqlSession) error {
	if like.database != "" {
		if err := l.conn.UseDB(like.database); err != nil {
			return err
		}
	}
	limit := job.Timeout + graceTime
	timeout := fmt.Sprintf("max_execution_time = %d", limit.Milliseconds())
	if like.mariaDB {
		timeout = fmt.Sprintf("max_statement_time = %f", limit.Seconds())
	}
	for _, sql := range []string{
		"SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED, READ ONLY",
		"DO LAST_INSERT_ID(" + like.lastInsertID + ")",
		fmt.Sprintf("SET SESSION collation_connection = %s, time_zone = %s, sql_mode = %s, lock_wait_timeout = %.0f, %s",
			mysqlString(like.collation), mysqlString(like.timeZone), mysqlString(like.sqlMode), math.Ceil(limit.Seconds()), timeout),
	} {
		if _, err := l.conn.Execute(sql); err != nil {
			return err
		}
	}
	return nil
}

func (l *latestRows) close() {
	if l.conn != nil {
		_ = l.conn.Quit()
		_ = l.conn.Close()
		l.conn = nil
	}
}
