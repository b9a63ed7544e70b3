package console

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/testdb"
	"writegate/test/lab"
)

func findChromium(t *testing.T) string {
	t.Helper()
	testdb.Needs(t, "a browser")
	for _, name := range []string{
		"chromium", "chromium-browser", "google-chrome",
		"/Applications/Chromium.app/Contents/MacOS/Chromium", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
	} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	require.FailNow(t, "chromium is not installed; `make test` installs what the tests need")
	return ""
}

// startChromium runs a headless browser that can resolve no name, until the test ends.
func startChromium(t *testing.T) *rod.Browser {
	t.Helper()
	dir, remove, err := testdb.TempDir()
	require.NoError(t, err)
	t.Cleanup(remove)
	cmd := exec.Command(findChromium(t), "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-dev-shm-usage",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-port=0", "--user-data-dir="+dir)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	process, err := testdb.StartProcess(cmd, filepath.Join(dir, "log"), syscall.SIGKILL)
	require.NoError(t, err)
	t.Cleanup(func() { process.End(syscall.SIGTERM) })

	var port, path string
	require.NoError(t, process.Await(func() error {
		text, err := os.ReadFile(filepath.Join(dir, "DevToolsActivePort"))
		if err == nil {
			_, err = fmt.Sscan(string(text), &port, &path)
		}
		return err
	}))
	browser := rod.New().NoDefaultDevice().ControlURL("ws://127.0.0.1:" + port + path)
	require.NoError(t, browser.Connect())
	return browser
}

// consoleTab is the console in a browser, used with a real pointer and keyboard.
type consoleTab struct {
	t    *testing.T
	page *rod.Page
}

// Faults collects what would otherwise pass unseen.
const consoleFaults = `window.faults = [];
	addEventListener('error', (event) => faults.push(event.message));
	addEventListener('unhandledrejection', (event) => faults.push(String(event.reason)));
	addEventListener('securitypolicyviolation', (event) => faults.push(event.violatedDirective));`

// newTab opens the console with no login of its own. A script error in the page fails the test.
func newTab(t *testing.T, browser *rod.Browser, p *lab.Proxy, fragment string) *consoleTab {
	t.Helper()
	page, err := browser.Page(proto.TargetCreateTarget{})
	require.NoError(t, err)
	c := &consoleTab{t: t, page: page}
	_, err = page.EvalOnNewDocument(consoleFaults)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.Empty(t, consoleEval[[]string](c, `() => window.faults`))
		if t.Failed() {
			t.Logf("the page:\n%.4000s", consoleEval[string](c, `() => document.body.innerText`))
		}
	})
	c.resize(1280, 800)
	require.NoError(t, page.Navigate("http://"+p.ConsoleAddr+"/"+fragment))
	return c
}

// openConsole logs in at an address such as "#/inbox".
func openConsole(t *testing.T, p *lab.Proxy, fragment string) *consoleTab {
	t.Helper()
	c := newTab(t, startChromium(t), p, fragment)
	c.logIn()
	return c
}

func (c *consoleTab) logIn() {
	c.t.Helper()
	c.fill("#token", lab.Token)
	c.click("#login button", "Log in")
	c.see("#app:not(.stale) #health[data-tone]", "")
}

func (c *consoleTab) resize(width, height int) {
	c.t.Helper()
	require.NoError(c.t, c.page.SetViewport(&proto.EmulationSetDeviceMetricsOverride{Width: width, Height: height, DeviceScaleFactor: 1.5}))
}

// consoleEval calls a JavaScript function in the page.
func consoleEval[T any](c *consoleTab, function string, args ...any) (result T) {
	c.t.Helper()
	value, err := c.page.Timeout(lab.Patience).Eval(function, args...)
	require.NoError(c.t, err)
	require.NoError(c.t, value.Value.Unmarshal(&result))
	return result
}

// run calls a JavaScript function for its effect.
func (c *consoleTab) run(function string) {
	c.t.Helper()
	_, err := c.page.Timeout(lab.Patience).Eval(function)
	require.NoError(c.t, err)
}

// see waits for a visible element that holds the text.
func (c *consoleTab) see(selector, text string) *rod.Element {
	c.t.Helper()
	element, err := c.page.Timeout(lab.Patience).ElementByJS(rod.Eval(`(selector, text) =>
		[...document.querySelectorAll(selector)].find((e) => e.checkVisibility() && e.textContent.includes(text)) ?? null`, selector, text))
	require.NoError(c.t, err, "waiting for %s with %q", selector, text)
	return element
}

// texts gives the text of each element that matches now.
func (c *consoleTab) texts(selector string) []string {
	c.t.Helper()
	return consoleEval[[]string](c, `(selector) => [...document.querySelectorAll(selector)].map((e) => e.textContent)`, selector)
}

func (c *consoleTab) click(selector, text string) {
	c.t.Helper()
	require.NoError(c.t, c.see(selector+":not(:disabled)", text).Click(proto.InputMouseButtonLeft, 1))
}

func (c *consoleTab) fill(selector, text string) {
	c.t.Helper()
	field := c.see(selector, "")
	require.NoError(c.t, field.SelectAllText())
	require.NoError(c.t, field.Input(text))
}

func (c *consoleTab) press(keys ...input.Key) {
	c.t.Helper()
	require.NoError(c.t, c.page.Keyboard.Type(keys...))
}

// ready waits until the card on the desk is this one, and takes decisions.
func (c *consoleTab) ready(id string) {
	c.t.Helper()
	c.see(`.card[data-id="`+id+`"] footer button:enabled`, "Approve")
}

// screenshot saves the window in the directory that CONSOLE_SCREENSHOTS names, if it is set.
func (c *consoleTab) screenshot(name string) {
	c.t.Helper()
	dir := os.Getenv("CONSOLE_SCREENSHOTS")
	if dir == "" {
		return
	}
	image, err := c.page.Screenshot(false, nil)
	require.NoError(c.t, err)
	require.NoError(c.t, os.WriteFile(filepath.Join(dir, strings.ReplaceAll(name, "/", "-")+".png"), image, 0o600))
}
