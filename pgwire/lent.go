package pgwire

import (
	"math"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"writegate/internal/engine"
	"writegate/pgwire/guard"
)

const lentSavepoint = "SAVEPOINT " + engine.SavepointPrefix + "lent"

var errLentLost = engine.Deny(engine.UpstreamDown, "the database session was lost")

// lent is engine.Lent for a covered statement.
type lent struct {
	run  *run
	by   *grant
	part int
}

// Read implements engine.Lent. A savepoint keeps a failure from the client's transaction.
func (l lent) Read(queries ...engine.Query) ([]*engine.Table, error) {
	s := l.run.session
	if s.guard.Status() != guard.InBlock {
		return nil, errNoAside
	}
	type bound struct {
		sql, tail []byte
		types     []uint32
	}
	statements := make([]bound, len(queries))
	for i, query := range queries {
		encoded, denial := encodeSQL(s.charset.Load(), query.SQL)
		if denial != nil {
			return nil, errUnspellable
		}
		types, tail, err := l.values(query.Params)
		if err != nil {
			return nil, err
		}
		statements[i] = bound{encoded, tail, types}
	}

	var opened, released result
	outcomes := make([]result, len(queries))
	s.sendOwn(reply{show: showNothing, result: &opened}, []byte(lentSavepoint), nil, noValues)
	for i, statement := range statements {
		outcomes[i] = result{keep: math.MaxInt, room: engine.MaxLentBytes}
		s.sendOwn(reply{show: showNothing, result: &outcomes[i]}, statement.sql, statement.types, statement.tail)
	}
	s.sendOwn(reply{show: showNothing, result: &released}, []byte("RELEASE "+lentSavepoint), nil, noValues)
	s.link.drain()
	if state := s.link.state(); state.skipping || state.closed {
		return nil, l.recover(append([]result{opened, released}, outcomes...))
	}
	tables := make([]*engine.Table, len(queries))
	for i, outcome := range outcomes {
		if outcome.room < 0 {
			return nil, engine.ErrCut
		}
		if tables[i] = outcome.table; tables[i] == nil {
			tables[i] = new(engine.Table)
		}
	}
	return tables, nil
}

// values gives some of the values that are bound to the covered statement.
func (l lent) values(params []int) (types []uint32, tail []byte, err error) {
	if len(params) == 0 {
		return nil, noValues, nil
	}
	source := l.by.bound[l.part]
	return boundValues(source.statement, source.arguments, params)
}

// recover puts the transaction back as it was before the reads, and gives the error of the one that failed.
func (l lent) recover(outcomes []result) error {
	s := l.run.session
	s.sync(showNothing)
	_, usable := s.try("ROLLBACK TO "+lentSavepoint, "RELEASE "+lentSavepoint)
	for _, outcome := range outcomes {
		switch {
		case outcome.err == "":
		case usable && !stopsStatement(outcome.code):
			return &pgconn.PgError{Code: outcome.code, Message: outcome.err}
		case s.gate.Revoked() != nil:
			return s.gate.Revoked()
		case outcome.denial != nil:
			return outcome.denial
		default:
			return engine.Deny(engine.Code{SQLState: outcome.code}, "%s", strings.TrimSuffix(outcome.err, " (SQLSTATE "+outcome.code+")"))
		}
	}
	return errLentLost
}

// stopsStatement spots a cancel, a timeout, a deadlock and a serialization failure.
func stopsStatement(code string) bool {
	return code == codeCancelled || code == "55P03" || strings.HasPrefix(code, "40")
}
