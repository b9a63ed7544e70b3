package faults

import (
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/test/lab"
)

// expectedFailure keeps a helper's complaint, in place of failing the test.
type expectedFailure struct {
	testing.TB
	complaint []any
}

func (f *expectedFailure) Errorf(_ string, args ...any) { f.complaint = args }

func (f *expectedFailure) FailNow() { runtime.Goexit() }

func TestUntilGivesUpOnlyOnAProxyThatDiedByItself(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.Kill()
	polls := 0
	lab.Until(t, "a third poll", func() bool { polls++; return polls == 3 })

	require.NoError(t, p.Launch())
	require.NoError(t, syscall.Kill(p.Process.PID(), syscall.SIGKILL))
	failure := &expectedFailure{TB: t}
	lab.Go(func() (int64, error) {
		lab.Until(failure, "nothing", func() bool { return false })
		return 0, nil
	}).Succeeds(t)
	require.Len(t, failure.complaint, 1)
	assert.Contains(t, failure.complaint[0], "the proxy died")
}
