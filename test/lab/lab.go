// Package lab runs the real writegate binary in front of a real database, for the end-to-end tests,
// the benchmark and the demo. A test plays an agent through Session and an operator through the
// commands:
//
//	p := lab.Start(t, dialect)
//	p.Unlock(t)
//	write := p.Connect(t).Go("DELETE FROM notes WHERE id = $1", 7)
//	p.Approve(t, p.Card(t).ID)
//	write.Succeeds(t)
package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/testdb"
)

// Patience bounds every wait in a test. It is long because a loaded machine is not a failure.
const Patience = time.Minute

var (
	removeBuild = func() {}
	buildOnce   = sync.OnceValues(func() (string, error) {
		if path := os.Getenv("WRITEGATE_BIN"); path != "" {
			return filepath.Abs(path)
		}
		dir, remove, err := testdb.TempDir()
		if err != nil {
			return "", err
		}
		removeBuild = remove
		path := filepath.Join(dir, "writegate")
		build := exec.Command("go", "build", fmt.Sprintf("-race=%t", raceDetector()), "-o", path, "writegate/cmd/writegate")
		if output, err := build.CombinedOutput(); err != nil {
			return "", fmt.Errorf("build writegate: %w\n%s", err, output)
		}
		return path, nil
	})
)

func raceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Main runs a package's tests, removes the binary and the servers that they shared, and exits.
func Main(m *testing.M) {
	code := testdb.Run(m)
	removeBuild()
	os.Exit(code)
}

// Binary is the path of writegate: WRITEGATE_BIN, or else a build made once, with the race detector
// if the tests have it.
func Binary(t testing.TB) string {
	t.Helper()
	testdb.Needs(t, "the writegate binary")
	path, err := buildOnce()
	require.NoError(t, err)
	return path
}

// Each runs a story on each dialect, in parallel with other tests.
func Each(t *testing.T, story func(t *testing.T, dialect classify.Dialect)) {
	t.Helper()
	t.Parallel()
	for _, dialect := range testdb.Dialects {
		t.Run(string(dialect), func(t *testing.T) {
			t.Parallel()
			story(t, dialect)
		})
	}
}

// Pick chooses between the two dialects' forms of something.
func Pick[T any](dialect classify.Dialect, postgres, mysql T) T {
	if dialect == classify.Postgres {
		return postgres
	}
	return mysql
}

// Until polls on the test's own goroutine until done is true, so done may use require. It
// gives up at once if a proxy that the test started has died.
func Until(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(15 * time.Millisecond) {
		// Asked first, so that done sees all that the proxy did before it died.
		died := proxyDied(t)
		if done() {
			return
		}
		if died {
			require.FailNow(t, "the proxy died during the wait for "+what)
		}
		if time.Now().After(deadline) {
			require.FailNow(t, fmt.Sprintf("waited %s for %s", Patience, what))
		}
	}
}
