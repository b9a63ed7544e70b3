package mysqlwire

import (
	"cmp"
	"errors"
	"math"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/engine"
	"writegate/mysqlwire/codec"
)

// lent is engine.Lent for a covered statement.
type lent struct {
	session *session
	values  []codec.Value
	// failure is the server's error, if it was one that stops the statement. broken has ended the session.
	failure *mysql.MyError
	broken  error
}

// Read implements engine.Lent.
func (l *lent) Read(queries ...engine.Query) (tables []*engine.Table, err error) {
	for _, query := range queries {
		values, err := pick(l.values, query.Params)
		if err != nil {
			return nil, err
		}
		x := exchange{mute: true, table: &collector{limit: math.MaxInt, room: engine.MaxLentBytes, binary: len(values) > 0}}
		cause, err := l.send(&x, query.SQL, values)
		switch {
		case err != nil:
			l.broken = err
			return nil, engine.ErrUpstream
		case x.Failure != nil && stopsStatement(x.Failure.Code):
			if cause == nil || x.Failure.Code == mysql.ER_LOCK_DEADLOCK {
				l.failure = x.Failure
			}
			return nil, cmp.Or(cause, engine.Deny(engine.Code{MySQL: x.Failure.Code, MySQLState: x.Failure.State}, "%s", x.Failure.Message))
		case cause != nil:
			return nil, cause
		case x.Failure != nil:
			return nil, x.Failure
		case x.table.cut:
			return nil, engine.ErrCut
		}
		tables = append(tables, &x.table.Table)
	}
	return tables, nil
}

// send runs a read that a cancel can stop, and gives the cause of one that did.
func (l *lent) send(x *exchange, sql string, values []codec.Value) (cause *engine.Denial, err error) {
	s := l.session
	if err := s.saveDiagnostics(true); err != nil {
		return nil, err
	}
	if err := s.beginStatement(); err != nil {
		if cause, cancelled := errors.AsType[*engine.Denial](err); cancelled {
			return cause, nil
		}
		return nil, err
	}
	if len(values) > 0 {
		err = s.invokeText(x, []byte(sql), values)
	} else {
		err = s.roundTrip(x, mysql.COM_QUERY, []byte(sql))
	}
	if err != nil {
		return nil, err
	}
	return s.afterReply(x)
}

// mariaDBStatementTimeout is the error of max_statement_time, and mysqlQueryTimeout that of max_execution_time.
const (
	mariaDBStatementTimeout = 1969
	mysqlQueryTimeout       = 3024
)

// stopsStatement spots a kill, a timeout, a deadlock and a conflict under snapshot isolation.
func stopsStatement(code uint16) bool {
	switch code {
	case mysql.ER_QUERY_INTERRUPTED, mysql.ER_LOCK_WAIT_TIMEOUT, mysql.ER_LOCK_DEADLOCK, mysql.ER_LOCK_TABLE_FULL, mysql.ER_CHECKREAD,
		mariaDBStatementTimeout, mysqlQueryTimeout:
		return true
	}
	return false
}

// pick gives some of a call's values.
func pick(bound []codec.Value, params []int) ([]codec.Value, error) {
	values := make([]codec.Value, len(params))
	for i, index := range params {
		if index < 0 || index >= len(bound) {
			return nil, errors.New("the statement has a placeholder with no value")
		}
		values[i] = bound[index]
	}
	return values, nil
}
