// Package fulldisk lets a test make writes to files fail, or stop partway, as on a full disk.
package fulldisk

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

const childVariable = "WRITEGATE_FULLDISK_TEST"

// Limit runs step while no file can be written beyond size bytes.
type Limit func(size int, step func())

// Test runs the body of a top-level test in a process of its own, because the limit covers a whole
// process, and so the files that `go test` writes too.
func Test(t *testing.T, body func(Limit)) {
	t.Helper()
	if os.Getenv(childVariable) != t.Name() {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), childVariable+"="+t.Name())
		output, err := child.CombinedOutput()
		require.NoError(t, err, "%s", output)
		require.Contains(t, string(output), "--- PASS: "+t.Name())
		return
	}
	body(func(size int, step func()) {
		var usual syscall.Rlimit
		require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(size), Max: usual.Max}))
		defer func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual)) }()
		step()
	})
}
