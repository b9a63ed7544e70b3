package guard

const (
	sqlNextSerializable = "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"
	sqlNextSnapshot     = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
)

// SetSerializable says whether the session has the server's default of SERIALIZABLE.
func (g *Guard) SetSerializable(is bool) { g.serializable = is }

// Serializable is what SetSerializable last said.
func (g *Guard) Serializable() bool { return g.serializable }

// isolate precedes the start of a transaction. Under a default of SERIALIZABLE a read-only one reads
// a snapshot instead, which is as serializable and locks no rows.
func (g *Guard) isolate(writable bool) error {
	if !g.serializable || g.current.isolated || g.InTransaction() {
		return nil
	}
	level := sqlNextSnapshot
	if writable {
		level = sqlNextSerializable
	}
	_, err := g.exec(level)
	return err
}
