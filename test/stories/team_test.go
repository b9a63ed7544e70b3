package stories

import (
	"crypto/tls"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

const voidOne = "UPDATE orders SET status = 'void' WHERE id = 1"

var twoApprovers = lab.Set("connections.shop.approvers", 2)

func startTeam(t *testing.T, dialect classify.Dialect, options ...lab.Option) *lab.Proxy {
	t.Helper()
	return lab.Start(t, dialect, append(options, lab.Colleague("ann", "approver"), lab.Colleague("vic", "viewer"))...)
}

// settledCard waits until the one card has all its numbers.
func settledCard(t *testing.T, p *lab.Proxy) (card activity.Entry) {
	t.Helper()
	lab.Until(t, "the card's count", func() bool {
		card = p.Card(t)
		return !card.Counting
	})
	return card
}

func TestApproverApprovesOnceAndNoAdminStatement(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := startTeam(t, dialect)
		assert.Contains(t, p.FailsAs(t, "ann", "unlock", "shop", "--yes", "--for", "9h"), "8 hours")
		p.RunAs(t, "ann", "unlock", "shop", "--yes", "--for", "8h")
		agent := p.Connect(t)
		write := agent.Go(voidOne)
		id := settledCard(t, p).ID
		assert.Contains(t, p.RunAs(t, "ann", "show", id, "--json"), `"sample"`)
		assert.NotContains(t, p.RunAs(t, "vic", "show", id, "--json"), `"sample"`)
		assert.NotContains(t, p.RunAs(t, "nobody", "show", id, "--json"), `"sample"`)
		assert.Contains(t, p.FailsAs(t, "ann", "approve", id, "--session"), "may not")
		assert.Contains(t, p.FailsAs(t, "ann", "approve", id, "--sql", "DROP USER nobody_at_all"), "role admin")
		p.RunAs(t, "ann", "approve", id)
		assert.EqualValues(t, 1, write.Succeeds(t))

		admin := agent.Go("DROP USER nobody_at_all")
		id = p.Card(t).ID
		assert.Contains(t, p.FailsAs(t, "ann", "approve", id), "admin statement")
		p.RunAs(t, "vic", "reject", id)
		admin.Denied(t, engine.Rejected)
	})
}

func TestTwoPeopleApproveTheSameEdit(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := startTeam(t, dialect, twoApprovers)
		p.Unlock(t)
		write := p.Connect(t).Go(voidOne)
		first := settledCard(t, p)
		assert.Contains(t, p.Fails(t, "approve", first.ID, "--always"), "no rule")
		assert.Contains(t, p.Fails(t, "approve", first.ID, "--session"), "no rule")
		assert.Contains(t, p.Run(t, "approve", first.ID), "1 of 2: ops")
		assert.Contains(t, p.Fails(t, "approve", first.ID), "already")

		const edit = "UPDATE orders SET status = 'void' WHERE id IN (2, 3)"
		assert.Contains(t, p.RunAs(t, "ann", "approve", first.ID, "--sql", edit, "--max-rows", "2"), "1 of 2: ann")
		card := p.Card(t)
		assert.Equal(t, []string{edit, voidOne}, []string{card.Statements[0].SQL, card.Original[0].SQL})
		assert.EqualValues(t, 2, *card.MaxRows)
		assert.Contains(t, p.Fails(t, "approve", first.ID, "--revision", "1"), "started again")
		assert.Contains(t, p.Run(t, "approve", first.ID, "--max-rows", "3"), "1 of 2: ops")
		assert.False(t, write.Done())

		p.RunAs(t, "ann", "approve", first.ID)
		assert.EqualValues(t, 2, write.Succeeds(t))
		entry := p.Entry(t, "IN (2, 3)")
		assert.Equal(t, "ops, ann", entry.Tally())
		assert.EqualValues(t, 3, *entry.MaxRows)
		assert.Equal(t, []string{"2", "3"}, p.DB.Column(t, "SELECT id FROM orders WHERE status = 'void' ORDER BY id"))
		p.Run(t, "activity", "--verify")
	})
}

func TestVotesAndTheirEditOutliveTheCallAndTheProxy(t *testing.T) {
	t.Parallel()
	p := startTeam(t, classify.Postgres, twoApprovers, lab.Set("approvals.hold", "1s"))
	p.Unlock(t)
	p.Connect(t).Go(voidOne).Denied(t, engine.StillWaiting)
	id := p.Card(t).ID
	p.Run(t, "approve", id, "--sql", "UPDATE orders SET status = 'void' WHERE id = 2", "--max-rows", "1")
	p.Run(t, "activity", "--verify")
	p.Kill()
	require.NoError(t, p.Launch())
	p.RunAs(t, "ann", "approve", id)
	assert.EqualValues(t, 1, p.Connect(t).Go(voidOne).Succeeds(t))
	assert.Equal(t, []string{"2"}, p.DB.Column(t, "SELECT id FROM orders WHERE status = 'void'"))
}

func TestTwoApproversOverrideWhatWasAllowedBefore(t *testing.T) {
	t.Parallel()
	p := startTeam(t, classify.Postgres, lab.Set("approvals.hold", "1s"))
	p.Unlock(t)
	agent := p.Connect(t)
	const late = "DELETE FROM notes WHERE id = 1"
	agent.Go(voidOne).Denied(t, engine.StillWaiting)
	p.Approve(t, p.Card(t).ID, "--always")
	agent.Go(voidOne).Succeeds(t)
	agent.Go(late).Denied(t, engine.StillWaiting)
	p.Approve(t, p.Card(t).ID)

	p.Reload(t, twoApprovers)
	assert.Contains(t, agent.Go(late).Denied(t, engine.Rejected), "now needs 2")
	agent.Go(voidOne).Denied(t, engine.StillWaiting)
	assert.Contains(t, p.Fails(t, "mode", "shop", "full-access", "--yes"), "only mode")
	assert.Contains(t, p.Fails(t, "unlock", "shop", "--yes", "--agent", lab.Agent, "--mode", "full-access"), "only mode")

	file := filepath.Join(p.StateDir, "access.json")
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Contains(t, string(text), "supervised")
	require.NoError(t, os.WriteFile(file+".new", []byte(strings.ReplaceAll(string(text), "supervised", "full-access")), 0o600))
	require.NoError(t, os.Rename(file+".new", file))
	agent.Go("INSERT INTO notes (body) VALUES ('unasked')").Denied(t, engine.StillWaiting)
	assert.Empty(t, p.Notes(t))
}

func TestTwoPeopleApproveAPlanForTheSameTime(t *testing.T) {
	t.Parallel()
	p := startTeam(t, classify.Postgres, twoApprovers)
	agent := p.Connect(t)
	id := agent.Query(t, "SELECT writegate.request('tidy up', 'DELETE FROM orders WHERE id = 0')")[0][0]
	p.Approve(t, id, "--for", "24h")
	agent.Go("DELETE FROM orders WHERE id = 0").Denied(t, engine.Locked)
	assert.Contains(t, p.FailsAs(t, "ann", "approve", id), "8 hours")
	assert.Contains(t, p.RunAs(t, "ann", "approve", id, "--for", "1h"), "1 of 2: ann")
	p.Approve(t, id)
	agent.Go("DELETE FROM orders WHERE id = 0").Succeeds(t)
}

func TestAnUndoNeedsTwoPeopleToo(t *testing.T) {
	t.Parallel()
	p := startTeam(t, classify.Postgres, twoApprovers)
	p.Unlock(t)
	write := p.Connect(t).Go(voidOne)
	id := settledCard(t, p).ID
	p.Approve(t, id)
	p.RunAs(t, "ann", "approve", id)
	write.Succeeds(t)
	p.AwaitOutcome(t, voidOne, activity.Committed)
	assert.Contains(t, p.FailsAs(t, "vic", "undo", id), "may not")
	assert.NotContains(t, p.RunAs(t, "vic", "show", id, "--json"), `"before"`)

	const voided = "SELECT id FROM orders WHERE status = 'void'"
	p.RunAs(t, "ann", "undo", id)
	undo := p.Card(t).ID
	assert.NotContains(t, p.RunAs(t, "vic", "show", undo, "--json"), `"sample"`)
	assert.Contains(t, p.RunAs(t, "ann", "approve", undo), "1 of 2")
	assert.Len(t, p.DB.Column(t, voided), 1)
	p.Approve(t, undo)
	assert.Empty(t, p.DB.Column(t, voided))
}

func TestCommandsReachAProxyOverTLS(t *testing.T) {
	t.Parallel()
	p := startTeam(t, classify.Postgres)
	cert, key, err := testdb.WriteCertificate(p.Dir)
	require.NoError(t, err)
	pair, err := tls.LoadX509KeyPair(cert, key)
	require.NoError(t, err)
	// The console itself uses TLS only off loopback.
	front := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: p.ConsoleAddr}))
	front.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	front.StartTLS()
	t.Cleanup(front.Close)
	remote := func(name, trust string, args ...string) *exec.Cmd {
		cmd := p.CommandAs(t, name, args...)
		cmd.Env = append(cmd.Env, "WRITEGATE_URL="+front.URL, "WRITEGATE_CA="+trust)
		return cmd
	}
	fails := func(cmd *exec.Cmd, env ...string) string {
		cmd.Env = append(cmd.Env, env...)
		return lab.Spawn(t, cmd).Fails(t)
	}
	assert.Contains(t, fails(remote("ann", "", "status")), "WRITEGATE_CA")
	assert.Contains(t, fails(remote("nobody", cert, "lock", "shop")), "token")
	assert.Contains(t, fails(remote("ann", cert, "status"), "WRITEGATE_TOKEN="), "WRITEGATE_TOKEN")
	assert.Contains(t, fails(remote("vic", cert, "unlock", "shop", "--yes")), "may not")

	lab.Output(t, remote("ann", cert, "unlock", "shop", "--yes"))
	write := p.Connect(t).Go(voidOne)
	lab.Output(t, remote("ann", cert, "approve", p.Card(t).ID))
	write.Succeeds(t)
	assert.Contains(t, lab.Output(t, remote("vic", cert, "activity", "--json")), `"decided_by":"ann"`)
}
