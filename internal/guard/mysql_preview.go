package guard

import (
	"errors"

	"writegate/wire"
)

// errMySQLTransactionLost ends a session, whose client would otherwise go on without its earlier writes.
var errMySQLTransactionLost = errors.New("the database rolled the transaction back during a preview")

// Preview runs a read of the proxy's own on the client's session, and leaves no transaction, lock or
// snapshot that the client did not have, unless the client's transaction is already in use.
func (g *MySQL) Preview(read func() (MySQLReply, error)) error {
	wasOpen := g.InTransaction() || g.tx.early
	switch {
	case g.tx.serializable:
		return wire.Deny(wire.Unsupported, "reads would lock rows in a SERIALIZABLE transaction")
	case g.tx.characterised && !wasOpen:
		return wire.Deny(wire.Unsupported, "a read would use up the client's SET TRANSACTION")
	}
	if err := g.restore(); err != nil {
		return err
	}
	if g.tx.early && g.OpensWritable() {
		if err := g.arm(); err != nil {
			return err
		}
	}
	if err := g.watch(); err != nil {
		return err
	}
	reply, err := read()
	if err != nil {
		return err
	}
	wasFlagged := g.InTransaction()
	if err := g.observe(reply); err != nil {
		return err
	}
	switch {
	case wasFlagged && !g.InTransaction():
		return errMySQLTransactionLost
	case g.tx.fresh && wasFlagged:
		_, err = g.must(mysqlRestart)
	case !wasOpen && !g.autocommit():
		_, err = g.must(mysqlRollback)
	}
	return err
}
