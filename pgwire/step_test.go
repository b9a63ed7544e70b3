package pgwire

import (
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"writegate/internal/engine"
	"writegate/internal/engine/enginetest"
	"writegate/pgwire/guard"
)

const (
	aWrite         = "DELETE FROM t WHERE id = 1"
	restoreDefault = "SET default_transaction_read_only = on"
)

func TestAPermittedWriteRunsInTheGuardsOwnBlock(t *testing.T) {
	s := newScene(t, &enginetest.Tx{Lifted: true})
	require.Equal(t, []string{"DELETE", "I"}, s.query(aWrite))
	s.requireRan("BEGIN READ WRITE", aWrite, "COMMIT", restoreDefault)

	require.Equal(t, []string{"ParseComplete", "BindComplete", "DELETE", "I"}, s.pipeline(aWrite))
	s.requireRan("BEGIN READ WRITE", aWrite, "COMMIT", restoreDefault)

	require.Equal(t, []string{"SELECT", "I"}, s.query("SELECT 1"))
	s.requireRan("SELECT 1")
}

func TestADenialTakesTheWritesPlaceInAPipeline(t *testing.T) {
	s := newScene(t, &enginetest.Tx{})
	require.Equal(t, []string{"ParseComplete", "BindComplete", "SELECT", "ParseComplete", engine.Locked.SQLState, "I"},
		s.pipeline("SELECT 1", aWrite, "SELECT 2"))
	s.requireRan("SELECT 1")
}

func TestReadsInAWritableTransactionAreFenced(t *testing.T) {
	s := newScene(t, &enginetest.Tx{Lifted: true})
	require.Equal(t, []string{"BEGIN", "T"}, s.query("BEGIN"))
	s.requireRan("BEGIN", "SET TRANSACTION READ WRITE")

	require.Equal(t, []string{"SELECT", "T"}, s.query("SELECT 1"))
	s.query("SELECT 2")
	s.requireRan("SELECT", "SAVEPOINT writegate_fence", "SET TRANSACTION READ ONLY", "SELECT 1", "SELECT 2")

	require.Equal(t, []string{"DELETE", "T"}, s.query(aWrite))
	s.requireRan("RELEASE writegate_fence", aWrite)

	s.query("SELECT 3")
	s.requireRan("SELECT", "SAVEPOINT writegate_fence", "SET TRANSACTION READ ONLY", "SELECT 3")

	require.Equal(t, []string{"COMMIT", "I"}, s.query("COMMIT"))
	s.requireRan("RELEASE writegate_fence", "COMMIT", restoreDefault)
}

func TestARevokedTransactionIsRolledBackAndCannotCommit(t *testing.T) {
	s := newScene(t, &enginetest.Tx{Lifted: true})
	s.query("BEGIN")
	s.query(aWrite)
	s.requireRan("BEGIN", "SET TRANSACTION READ WRITE", aWrite)

	s.lock()
	s.requireRan("ROLLBACK", "BEGIN READ ONLY")

	require.Equal(t, []string{engine.Locked.SQLState, "E"}, s.query("SELECT 1"))
	s.server.take()
	require.Equal(t, []string{engine.Locked.SQLState, "I"}, s.query("COMMIT"))
	s.requireRan("ROLLBACK", restoreDefault)
}

func TestARefusedPrepareNeverReachesTheServer(t *testing.T) {
	s := newScene(t, &enginetest.Tx{})
	require.Equal(t, []string{engine.Locked.SQLState, "I"},
		s.send(&pgproto3.Parse{Name: "s", Query: "SELECT unheard_of()"}, &pgproto3.Sync{}))
	parsed, ran := s.server.take()
	require.Equal(t, []string{guard.Failure}, parsed)
	require.Empty(t, ran)
}
