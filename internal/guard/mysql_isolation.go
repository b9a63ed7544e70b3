package guard

import "regexp"

const (
	mysqlNextSerializable = "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"
	mysqlNextSnapshot     = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
)

var mysqlIsolationWord = regexp.MustCompile(`(?i)isolation`)

// SetSerializable says whether the session has the server's default of SERIALIZABLE.
func (g *MySQL) SetSerializable(is bool) { g.serializable = is }

// Serializable is what SetSerializable last said.
func (g *MySQL) Serializable() bool { return g.serializable }

// isolate precedes the start of a transaction. Under a default of SERIALIZABLE a read-only one reads
// a snapshot instead, which is as serializable and locks no rows.
func (g *MySQL) isolate(writable bool) error {
	if !g.serializable || g.tx.isolated || g.InTransaction() {
		return nil
	}
	level := mysqlNextSnapshot
	if writable {
		level = mysqlNextSerializable
	}
	_, err := g.exec(level)
	return err
}
