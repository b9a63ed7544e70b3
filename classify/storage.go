package classify

// Storage says which kinds of table a MySQL statement may write, also through views, triggers and functions.
type Storage uint8

// The kinds.
const (
	// Transactional tables roll back.
	Transactional Storage = 1 << iota
	// NonTransactional tables, such as MyISAM's, keep a write whatever becomes of its transaction.
	NonTransactional
	// UnknownStorage is a table that the catalog lacks, or code that may reach either kind. On a read it
	// says that the stored code which it runs could reach a NonTransactional table, if it were redefined.
	UnknownStorage
)

// RollsBack reports whether a rollback takes back all that is written.
func (s Storage) RollsBack() bool { return s&^Transactional == 0 }
