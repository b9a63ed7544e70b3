package guard

import (
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/engine"
	"writegate/internal/engine/enginetest"
)

// mysqlModel is a server's transaction state as MariaDB 10.11 and MySQL 9 were seen to keep it, with
// the ways in which each carries a writable mode past the end of a transaction.
type mysqlModel struct {
	mariaDB bool
	// readOnly is the mode of the open transaction, or of the next.
	sessionReadOnly, readOnly bool
	autocommit, open          bool
	// pending are uncommitted writes, of which the guard's savepoint keeps the first saved.
	pending   []int
	saved     int
	committed map[int]bool
	commits   int
}

func (m *mysqlModel) reply(code uint16) Reply {
	if code != 0 {
		return Reply{Failure: mysql.NewError(code, "failed")}
	}
	var status uint16
	if m.autocommit {
		status |= mysql.SERVER_STATUS_AUTOCOMMIT
	}
	if m.open {
		status |= mysql.SERVER_STATUS_IN_TRANS
	}
	if m.open && m.readOnly {
		status |= mysql.SERVER_STATUS_IN_TRANS_READONLY
	}
	return Reply{Status: status}
}

func (m *mysqlModel) end(commit, keepMode bool) {
	for _, id := range m.pending {
		if commit {
			m.committed[id] = true
			m.commits++
		}
	}
	m.pending, m.open = nil, false
	if !keepMode {
		m.readOnly = m.sessionReadOnly
	}
}

// touch runs a statement that reaches a table. write is its id, or 0 for a read.
func (m *mysqlModel) touch(write int) Reply {
	if write != 0 && m.readOnly {
		return m.reply(mysql.ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION)
	}
	if write != 0 {
		m.pending = append(m.pending, write)
	}
	if m.open = m.open || !m.autocommit; !m.open {
		m.end(true, false)
	}
	return m.reply(0)
}

func (m *mysqlModel) Counts() (Counts, error) { return Counts{}, nil }

func (m *mysqlModel) Ping() (Reply, error) { return m.reply(0), nil }

func (m *mysqlModel) Exec(sql string) (Reply, error) {
	switch sql {
	case sqlSessionReadOnly, sqlSessionReadWrite:
		if m.sessionReadOnly = sql == sqlSessionReadOnly; !m.open {
			m.readOnly = m.sessionReadOnly
		}
	case sqlNextReadWrite, "SET TRANSACTION READ ONLY":
		if m.open {
			return m.reply(mysql.ER_CANT_CHANGE_TX_CHARACTERISTICS), nil
		}
		m.readOnly = sql != sqlNextReadWrite
	case "BEGIN", sqlBeginReadOnly, sqlBeginReadWrite:
		m.end(true, !m.open || !m.mariaDB)
		m.open, m.readOnly = true, sql == sqlBeginReadOnly || sql == "BEGIN" && m.readOnly
	case sqlCommit, sqlRollback:
		m.end(sql == sqlCommit, false)
	case "COMMIT AND CHAIN", sqlRestart:
		m.end(sql != sqlRestart, true)
		m.open = true
	case sqlAutocommitOn:
		if !m.autocommit {
			m.end(true, true)
		}
		m.autocommit = true
	case sqlAutocommitOff:
		m.autocommit = false
	case sqlSavepoint:
		m.saved = len(m.pending)
	case sqlRollbackTo:
		m.pending = m.pending[:m.saved]
	case "SAVEPOINT a", "SELECT 1":
	default:
		return Reply{}, fmt.Errorf("the model does not know %s", sql)
	}
	return m.reply(0), nil
}

// mysqlBooks is the gate's side: the lock, and the outcome of each write.
type mysqlBooks struct {
	enginetest.Tx
	unsettled []int
	outcomes  map[int]engine.TxOutcome
}

func newBooks() *mysqlBooks {
	b := &mysqlBooks{outcomes: map[int]engine.TxOutcome{}}
	b.OnEnd = func(outcome engine.TxOutcome) {
		for _, id := range b.unsettled {
			b.outcomes[id] = outcome
		}
		b.unsettled = nil
	}
	return b
}

func (b *mysqlBooks) revoked() bool { return engine.Revocation(b) != nil }

// mysqlCount is a permit that only counts.
type mysqlCount func() *engine.Denial

func (c mysqlCount) Count() *engine.Denial { return c() }
func (mysqlCount) Learnt(engine.TxOutcome) {}
