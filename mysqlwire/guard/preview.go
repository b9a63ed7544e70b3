package guard

import (
	"errors"

	"writegate/internal/engine"
)

// errTransactionLost ends a session, whose client would otherwise go on without its earlier writes.
var errTransactionLost = errors.New("the database rolled the transaction back during a preview")

// Preview runs a read of the proxy's own on the client's session, and leaves no transaction, lock or
// snapshot that the client did not have, unless the client's transaction is already in use.
func (g *Guard) Preview(read func() (Reply, error)) error {
	wasOpen := g.InTransaction() || g.current.early
	switch {
	case g.current.serializable:
		return engine.Deny(engine.Unsupported, "reads would lock rows in a SERIALIZABLE transaction")
	case g.current.characterised && !wasOpen:
		return engine.Deny(engine.Unsupported, "a read would use up the client's SET TRANSACTION")
	}
	if err := g.restore(); err != nil {
		return err
	}
	if g.current.early && g.OpensWritable() {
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
		return errTransactionLost
	case g.current.fresh && wasFlagged:
		_, err = g.must(sqlRestart)
	case !wasOpen && !g.autocommit():
		_, err = g.must(sqlRollback)
	}
	return err
}
