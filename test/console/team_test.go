package console

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

const loggedIn = "#app:not(.stale) #health[data-tone]"

func (c *consoleTab) front() *consoleTab {
	c.t.Helper()
	_, err := c.page.Activate()
	require.NoError(c.t, err)
	return c
}

func (c *consoleTab) logInWith(token string) {
	c.t.Helper()
	c.front().fill("#token", token)
	c.click("#login button", "Log in")
	c.see(loggedIn, "")
}

// buttons gives the labels of the buttons that are on show under an element.
func (c *consoleTab) buttons(selector string) []string {
	c.t.Helper()
	return consoleEval[[]string](c, `(selector) =>
		[...document.querySelectorAll(selector + ' button')].filter((e) => e.checkVisibility()).map((e) => e.textContent)`, selector)
}

func TestTabsShareALogoutAndNeverAnOperator(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres, lab.Colleague("ann", "approver"))
	browser := startChromium(t)
	first := newTab(t, browser, p, "")
	first.see("#token", "")
	second := newTab(t, browser, p, "")
	second.see("#token", "")
	first.logInWith(lab.Token)
	second.logInWith(lab.TokenOf("ann"))

	first.front().see("#login-error", "ann has logged in")
	first.click("#login button", "Go on as ann")
	first.see("#who", "ann")
	second.front().click("#logout", "")
	second.see("#token", "")
	first.front().see("#token", "")
	assert.Equal(t, []string{"Log in"}, first.buttons("body"))
}

func TestConsoleShowsAViewerNoRowsAndNoWayToWiden(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres, lab.Colleague("vic", "viewer"))
	p.Unlock(t)
	c := newTab(t, startChromium(t), p, "")
	c.logInWith(lab.TokenOf("vic"))
	p.Connect(t).Go("UPDATE orders SET status = 'void' WHERE id = 1")
	c.see(".card", "Your role does not show rows")
	assert.Empty(t, c.texts(".card td"))
	assert.Equal(t, []string{"Reject"}, c.buttons(".card footer"))
	c.click("[data-view=connections]", "")
	c.see(".connection td", lab.Agent)
	assert.Equal(t, []string{"Lock"}, c.buttons(".connection"))
}

func TestConsoleShowsVotesAndAnotherPersonsEdit(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres, lab.Colleague("ann", "approver"), lab.Set("connections.shop.approvers", 2))
	p.Unlock(t)
	c := openConsole(t, p, "")
	write := p.Connect(t).Go("UPDATE orders SET status = 'void' WHERE id <= 3")
	c.see(".card .impact", "3 rows")
	assert.Equal(t, []string{"Approve", "Reject", "Edit", "Bound rows"}, c.buttons(".card footer"))
	c.click(".card footer button", "Approve")
	c.see(".card .tally", "1 of 2 approvals: ops")

	p.RunAs(t, "ann", "approve", p.Card(t).ID, "--sql", "UPDATE orders SET status = 'void' WHERE id = 2")
	c.see(".card .tally", "1 of 2 approvals: ann")
	c.see(".card .warning", "ann has edited it")
	c.see(".card .sql", "id = 2")
	c.screenshot("votes")
	c.click(".card footer button", "Approve")
	assert.EqualValues(t, 1, write.Succeeds(t))
	c.see(".card footer", "ann")
}

// startProvider runs npm's oidc-provider on loopback, and gives its issuer.
func startProvider(t *testing.T, p *lab.Proxy) string {
	t.Helper()
	modules, err := filepath.Abs("../../.tools/oidc-provider/node_modules")
	require.NoError(t, err)
	require.DirExists(t, modules, "oidc-provider is not installed; `make test` installs what the tests need")
	port, release, err := testdb.ReservePort()
	require.NoError(t, err)
	t.Cleanup(release)
	cmd := exec.Command("node", "testdata/provider.cjs", strconv.Itoa(port), "http://"+p.ConsoleAddr+"/")
	cmd.Env = append(os.Environ(), "NODE_PATH="+modules)
	process, err := testdb.StartProcess(cmd, filepath.Join(p.Dir, "provider.log"), syscall.SIGKILL)
	require.NoError(t, err)
	t.Cleanup(func() { process.End(syscall.SIGTERM) })
	require.NoError(t, process.AwaitListener(testdb.Loopback(port)))
	return "http://" + testdb.Loopback(port)
}

func (c *consoleTab) signIn(login string) {
	c.t.Helper()
	c.click("#sign-in", "Sign in with")
	c.fill("input[name=login]", login)
	c.fill("input[name=password]", "any")
	c.click("button", "Sign-in")
	c.click("button", "Continue")
}

func TestOperatorsSignInThroughAProvider(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.Reload(t, lab.Set("oidc", map[string]any{
		"issuer": startProvider(t, p), "client_id": "writegate", "client_secret": "secret-for-tests",
		"roles": map[string]any{"staff": "viewer", "dba": map[string]any{"role": "approver", "connections": []string{"shop"}}},
	}))
	browser := startChromium(t)
	c := newTab(t, browser, p, "?code=made-up&state=elsewhere")
	c.see("#login-error", "not started in this tab")
	c.signIn("eve+sales")
	c.see("#login-error", "eve@example.com is in no group")
	require.NoError(t, browser.SetCookies(nil))

	p.Unlock(t)
	write := p.Connect(t).Go("UPDATE orders SET status = 'void' WHERE id = 1")
	id := p.Card(t).ID
	c = newTab(t, browser, p, "#/inbox/"+id)
	c.signIn("ann+staff+dba")
	c.see("#who", "ann@example.com (approver)")
	c.ready(id)
	assert.Equal(t, "http://"+p.ConsoleAddr+"/#/inbox/"+id, consoleEval[string](c, `() => location.href`))
	c.click(".card footer button", "Approve")
	write.Succeeds(t)
	assert.Equal(t, "ann@example.com", p.Entry(t, "void").DecidedBy)

	p.Reload(t, lab.Set("oidc.roles.dba", nil))
	c.see("#who", "(viewer)")
	p.Reload(t, lab.Set("oidc", nil))
	c.see("#token", "")
}
