package faults

import (
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

func dial(t *testing.T, p *lab.Proxy) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", p.Addr)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func requireHungUp(t *testing.T, conn net.Conn) {
	t.Helper()
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(lab.Patience)))
	_, err := io.Copy(io.Discard, conn)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
}

// loginHeader announces a first message of n bytes.
func loginHeader(dialect classify.Dialect, n int) []byte {
	return lab.Pick(dialect, []byte{0, byte(n >> 16), byte(n >> 8), byte(n)}, []byte{byte(n), byte(n >> 8), byte(n >> 16), 1})
}

func TestLimitSlowAndOversizedLogins(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		session := p.Connect(t)
		silent, dripping, oversized := dial(t, p), dial(t, p), dial(t, p)
		drip := lab.Go(func() (int64, error) {
			_, err := dripping.Write(loginHeader(dialect, 5000))
			for ; err == nil; _, err = dripping.Write([]byte{0}) {
				time.Sleep(100 * time.Millisecond)
			}
			return 0, err
		})
		_, err := oversized.Write(loginHeader(dialect, 15*mib))
		require.NoError(t, err)

		for _, conn := range []net.Conn{oversized, silent, dripping} {
			requireHungUp(t, conn)
		}
		require.Error(t, drip.Fails(t))
		requireReads(t, session) // the time limit ended with its login
	})
}

// With 256 descriptors, clients that never log in could take them all.
func TestLimitIdleLoginsKeepNobodyOut(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Stop(t)
		p.Wrapper = []string{"/bin/sh", "-c", `ulimit -n 256 && exec "$0" "$@"`}
		require.NoError(t, p.Launch())
		p.Unlock(t, "--mode", "full-access")
		writer := p.Connect(t)
		writer.Exec(t, "BEGIN")
		writer.Exec(t, insertNote, "kept")

		for range 4 {
			for range 100 {
				dial(t, p)
			}
			requireReads(t, p.Connect(t))
		}
		writer.Exec(t, "COMMIT")
		assert.Equal(t, []string{"kept"}, p.Notes(t))
		assert.NotContains(t, p.Process.Log(), "too many open files")
		requirePeakBelow(t, p, 128*mib)
	})
}

func TestLimitWrongPasswordsDoNotLockOutTheAgent(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("connections.shop.max_sessions", 2))
		guesses := make([]*lab.Call, length(20, 500))
		for i := range guesses {
			guesses[i] = lab.Go(func() (int64, error) {
				_, err := lab.TryConnect(t, testdb.URL(dialect, lab.Agent, fmt.Sprint("guess-", i), p.Addr, p.DB.Name))
				return 0, err
			})
			if i%20 == 19 {
				lab.Until(t, "the failures", func() bool { return p.Metric(t, "writegate_login_failures_total") > float64(i) })
			}
		}
		requireReads(t, p.Connect(t))
		for _, guess := range guesses {
			guess.Denied(t, engine.BadLogin)
		}
		requireReads(t, p.Connect(t))
		assert.NotContains(t, p.Process.Log(), "guess-")
		requirePeakBelow(t, p, 128*mib)
	})
}
