package guard

import (
	"math/rand/v2"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
)

// mysqlMoves are a client's statements, by their text.
var mysqlMoves = []struct {
	sql string
	classify.Statement
}{
	{"read", classify.Statement{}},
	{"read", classify.Statement{}},
	{"vouched read", classify.Statement{Traits: classify.Unfenced}},
	{"failing read", classify.Statement{}},
	{"SELECT 1", classify.Statement{}},
	{"write", classify.Statement{Kind: classify.Edit}},
	{"write", classify.Statement{Kind: classify.Edit}},
	{"deadlock", classify.Statement{Kind: classify.Edit}},
	{"ddl", classify.Statement{Kind: classify.Schema, Traits: classify.Commits}},
	{"failing ddl", classify.Statement{Kind: classify.Schema, Traits: classify.Commits}},
	{"BEGIN", classify.Statement{Control: classify.Begin, Traits: classify.Commits}},
	{sqlBeginReadOnly, classify.Statement{Control: classify.Begin, Access: classify.ReadOnly}},
	{sqlBeginReadWrite, classify.Statement{Control: classify.Begin, Access: classify.ReadWrite, Guarded: sqlBeginReadOnly}},
	{sqlCommit, classify.Statement{Control: classify.Commit}},
	{sqlRollback, classify.Statement{Control: classify.Rollback}},
	{"COMMIT AND CHAIN", classify.Statement{Control: classify.Commit, Traits: classify.Chain}},
	{sqlRestart, classify.Statement{Control: classify.Rollback, Traits: classify.Chain}},
	{sqlAutocommitOn, classify.Statement{Traits: classify.Autocommit}},
	{sqlAutocommitOff, classify.Statement{Traits: classify.Autocommit, Phrases: classify.AutocommitOff}},
	{"SAVEPOINT a", classify.Statement{Control: classify.Savepoint}},
	{sqlSessionReadOnly, classify.Statement{Control: classify.SetSession, Access: classify.ReadOnly}},
	{sqlSessionReadWrite, classify.Statement{Control: classify.SetSession, Access: classify.ReadWrite, Guarded: sqlSessionReadOnly}},
	{"SET TRANSACTION READ ONLY", classify.Statement{Control: classify.SetTransaction, Access: classify.ReadOnly}},
	{sqlNextReadWrite, classify.Statement{Control: classify.SetTransaction, Access: classify.ReadWrite, Guarded: "SET TRANSACTION READ ONLY"}},
}

// mysqlGame plays a client, an operator and a session against the guard.
type mysqlGame struct {
	*testing.T
	random *rand.Rand
	server *mysqlModel
	books  *mysqlBooks
	guard  *Guard
	// story is what has happened, for a failure's message.
	story  []string
	writes int
	// askedReadOnly says that the client has ever asked for READ ONLY.
	askedReadOnly bool
}

func TestMySQLGuardHoldsInAnyOrderOfEvents(t *testing.T) {
	committed := 0
	for seed := range uint64(4000) {
		g := &mysqlGame{
			T: t, random: rand.New(rand.NewPCG(seed, 1)), books: newBooks(),
			server: &mysqlModel{mariaDB: seed%2 == 0, autocommit: true, committed: map[int]bool{}},
		}
		g.guard = New(g.server, g.books)
		require.NoError(t, g.guard.Reset())
		for range 40 {
			g.turn()
		}
		for id, outcome := range g.books.outcomes {
			g.check(g.server.committed[id] == (outcome == engine.Committed), "a write was settled with the wrong outcome")
		}
		for id := range g.server.committed {
			_, settled := g.books.outcomes[id]
			g.check(settled, "a committed write is not on the books")
		}
		committed += g.server.commits
	}
	require.Greater(t, committed, 1000, "the games hardly wrote")
}

func (g *mysqlGame) check(ok bool, fault string) {
	if !ok {
		g.Fatalf("%s, after %q", fault, g.story)
	}
}

func (g *mysqlGame) turn() {
	commits := g.server.commits
	if g.random.IntN(8) == 0 {
		g.books.Lifted = !g.books.Lifted
		g.story = append(g.story, "the lock changes")
		if !g.books.Lifted && g.random.IntN(2) == 0 {
			g.books.Revoke()
		}
	} else {
		move := &mysqlMoves[g.random.IntN(len(mysqlMoves))]
		g.story = append(g.story, move.sql)
		g.send(move.sql, &move.Statement)
		g.books.Idle()
	}
	if g.books.revoked() {
		require.NoError(g, g.guard.Revoke())
		g.check(len(g.server.pending) == 0, "a re-lock left rows uncommitted")
	}
	g.check(g.books.Lifted || g.server.commits == commits, "rows were committed while locked")
	g.check(g.guard.Status() == g.server.reply(0).Status, "the guard has lost track of the flags")
	g.check(!g.server.open || g.server.readOnly || engine.StateOf(g.books) != engine.TxNone, "a transaction is writable, unknown to the gate")
	g.check(g.books.revoked() || len(g.books.unsettled) == len(g.server.pending), "the books miscount uncommitted writes")
}

func (g *mysqlGame) send(sql string, statement *classify.Statement) {
	right, admitted := g.admit(statement)
	if !admitted {
		return
	}
	g.askedReadOnly = g.askedReadOnly || statement.Access == classify.ReadOnly
	wasOpen, autocommit := g.server.open, g.server.autocommit
	if right >= Write {
		g.books.Write()
	}
	guarded, err := g.guard.Before(statement, right)
	if _, refused := Failure(err); refused {
		return
	}
	require.NoError(g, err)
	if guarded {
		sql = statement.Guarded
	}
	if right == Read && statement.Control == classify.NoControl && !g.server.readOnly {
		g.check(!statement.Is(classify.Unfenced), "a vouched read ran unguarded")
		g.check(g.server.open || !autocommit && g.books.Lifted, "a read ran unguarded outside a transaction")
		g.check(g.server.sessionReadOnly, "a read ran in a session that is not read-only")
	}
	reply := g.run(sql)
	err = g.guard.After(reply, mysqlCount(func() *engine.Denial {
		if right == BoundedWrite && g.random.IntN(3) == 0 {
			return engine.Deny(engine.Rejected, "too many rows")
		}
		g.books.unsettled = append(g.books.unsettled, g.writes)
		return nil
	}))
	_, refused := Failure(err)
	g.check(err == nil || refused, "the session was ended")
	g.check(right == Read || g.server.autocommit == autocommit, "a write changed autocommit")
	g.check(sql != "write" || reply.Failure == nil, "a permitted write failed")

	began := g.server.open && (!wasOpen || statement.Control == classify.Begin || statement.Is(classify.Chain))
	if began && !statement.Is(classify.Unfenced) {
		g.check(g.books.Lifted || g.server.readOnly, "a transaction begun while locked is writable")
		g.check(!g.books.Lifted || !g.server.readOnly || g.askedReadOnly, "a transaction begun while lifted is read-only")
		g.check(statement.Access != classify.ReadOnly || g.server.readOnly, "the client's READ ONLY was ignored")
	}
}

// admit does what the gate and the session do before a statement reaches the guard.
func (g *mysqlGame) admit(statement *classify.Statement) (Right, bool) {
	switch {
	case g.books.revoked() && statement.Control == classify.Commit:
		require.NoError(g, g.guard.Abandon())
		return 0, false
	case g.books.revoked():
		return Read, statement.Control == classify.Rollback
	case statement.Kind == classify.Read:
		return Read, true
	case !g.books.Lifted || g.guard.Transaction() == engine.ReadOnlyTransaction || g.guard.ReadOnlySession():
		return 0, false
	case statement.Kind == classify.Schema && g.guard.clientReadOnly:
		return 0, false
	case statement.Kind == classify.Schema || g.random.IntN(2) == 0:
		return Write, true
	}
	wasOpen, pending := g.server.open || g.guard.current.early, len(g.server.pending)
	_ = g.guard.Preview(func() (Reply, error) { return g.server.touch(0), nil })
	g.check((wasOpen || !g.server.open) && len(g.server.pending) == pending, "a preview changed the transaction")
	return BoundedWrite, true
}

func (g *mysqlGame) run(sql string) Reply {
	m := g.server
	switch sql {
	case "read", "vouched read":
		return m.touch(0)
	case "failing read":
		m.touch(0)
		return m.reply(mysql.ER_BAD_FIELD_ERROR)
	case "write":
		g.writes++
		return m.touch(g.writes)
	case "deadlock":
		m.end(false, true)
		return m.reply(mysql.ER_LOCK_DEADLOCK)
	case "failing ddl":
		m.end(true, false)
		return m.reply(mysql.ER_TABLE_EXISTS_ERROR)
	case "ddl":
		m.end(true, false)
		g.check(!m.readOnly, "permitted DDL met a read-only session")
		g.writes++
		m.committed[g.writes] = true
		return m.reply(0)
	}
	reply, err := m.Exec(sql)
	require.NoError(g, err)
	return reply
}

func TestMySQLCommitThatWasNeverAnsweredIsInDoubt(t *testing.T) {
	write, commit := &classify.Statement{Kind: classify.Edit}, &classify.Statement{Control: classify.Commit}
	for name, c := range map[string]struct {
		autocommit, commits, doubt bool
		right                      Right
	}{
		"a lone write":             {autocommit: true, right: Write, doubt: true},
		"a wrapped write":          {autocommit: true, right: BoundedWrite},
		"a write in a transaction": {right: Write},
		"a commit":                 {right: Write, commits: true, doubt: true},
	} {
		server := &mysqlModel{autocommit: c.autocommit, committed: map[int]bool{}}
		books := newBooks()
		books.Lifted, books.unsettled = true, []int{1}
		g := New(server, books)
		require.NoError(t, g.Reset())
		books.Write()
		_, err := g.Before(write, c.right)
		require.NoError(t, err)
		if c.commits {
			require.NoError(t, g.After(server.touch(1), mysqlCount(func() *engine.Denial { return nil })))
			_, err = g.Before(commit, Read)
			require.NoError(t, err)
		}
		g.Lost()
		require.Equal(t, c.doubt, books.outcomes[1] == engine.InDoubt, name)
	}
}
