package socket

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/nettest"
)

// patience turns a lost wake-up into a failure rather than a hang.
const patience = 30 * time.Second

// dialer returns a function that makes both ends of a connection, which the caller closes.
func dialer(t testing.TB, network string) func() (near, far net.Conn) {
	address := "127.0.0.1:0"
	if network == "unix" {
		dir, err := os.MkdirTemp("/tmp", "socket")
		require.NoError(t, err)
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		address = filepath.Join(dir, "s")
	}
	listener, err := net.Listen(network, address)
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return func() (near, far net.Conn) {
		far, err := net.Dial(network, listener.Addr().String())
		require.NoError(t, err)
		near, err = listener.Accept()
		require.NoError(t, err)
		return near, far
	}
}

func pair(t testing.TB) (wrapped, far net.Conn) {
	near, far := dialer(t, "tcp")()
	wrapped = Wrap(near)
	t.Cleanup(func() { wrapped.Close(); far.Close() })
	require.NoError(t, wrapped.SetDeadline(time.Now().Add(patience)))
	return wrapped, far
}

func write(t testing.TB, to net.Conn, text string) {
	_, err := io.WriteString(to, text)
	require.NoError(t, err)
}

// shortRead leaves the wrapped end about to wait for an edge.
func shortRead(t testing.TB, wrapped, far net.Conn) {
	write(t, far, "x")
	n, err := wrapped.Read(make([]byte, 64))
	require.NoError(t, err)
	require.Equal(t, 1, n)
}

func reset(t testing.TB, conn net.Conn) {
	require.NoError(t, conn.(*net.TCPConn).SetLinger(0))
	require.NoError(t, conn.Close())
}

func eventuallyGone(t testing.TB, conn net.Conn) {
	require.Eventually(t, func() bool { return Gone(conn) }, patience, 100*time.Microsecond)
}

func TestConnContract(t *testing.T) {
	for _, network := range []string{"tcp", "unix"} {
		t.Run(network, func(t *testing.T) {
			dial := dialer(t, network)
			nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
				near, far := dial()
				near, far = Wrap(near), Wrap(far)
				return near, far, func() { near.Close(); far.Close() }, nil
			})
		})
	}
}

// Each side sends only after it has had all that the other sent, so one lost edge stalls the test.
func TestConversationsNeverStall(t *testing.T) {
	var talkers sync.WaitGroup
	for seed := range uint64(8) {
		near, far := pair(t)
		far = Wrap(far)
		defer far.Close()
		for turn, end := range []net.Conn{near, far} {
			talkers.Go(func() {
				script, whim := rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, uint64(turn)+1))
				buffer := make([]byte, 1<<17)
				for round := range 1500 {
					message := bytes.Repeat([]byte{byte(round)}, 1+script.IntN(1<<script.IntN(17)))
					for len(message) > 0 {
						var n int
						var err error
						if round%2 == turn {
							n, err = end.Write(message[:1+whim.IntN(len(message))])
						} else if n, err = end.Read(buffer[:1+whim.IntN(2*len(message))]); !bytes.HasPrefix(message, buffer[:n]) {
							err = errors.New("read the wrong bytes")
						}
						if !assert.NoError(t, err, "seed %d, round %d", seed, round) {
							end.Close()
							return
						}
						message = message[n:]
						if whim.IntN(4) == 0 {
							runtime.Gosched()
						}
					}
				}
			})
		}
	}
	talkers.Wait()
}

func TestDataThatArrivesBetweenReadsIsSeen(t *testing.T) {
	wrapped, far := pair(t)
	shortRead(t, wrapped, far)
	write(t, far, "early")
	time.Sleep(20 * time.Millisecond) // the poller takes the edge while nobody waits for it
	n, err := wrapped.Read(make([]byte, 64))
	require.NoError(t, err)
	assert.Equal(t, len("early"), n)
}

func TestEndThatArrivesWithDataIsSeen(t *testing.T) {
	endings := map[string]struct {
		end  func(far net.Conn)
		want error
	}{
		"close":      {func(far net.Conn) { far.Close() }, nil},
		"half-close": {func(far net.Conn) { _ = far.(*net.TCPConn).CloseWrite() }, nil},
		"reset":      {func(far net.Conn) { reset(t, far) }, syscall.ECONNRESET},
	}
	dial := dialer(t, "tcp")
	for name, ending := range endings {
		for round := range 300 {
			near, far := dial()
			late := round%3 == 0
			if !late {
				near = Wrap(near)
				shortRead(t, near, far)
			}
			write(t, far, "goodbye")
			ending.end(far)
			if late {
				near = Wrap(near)
			}
			require.NoError(t, near.SetReadDeadline(time.Now().Add(patience)))
			text, err := io.ReadAll(near)
			require.ErrorIs(t, err, ending.want, name)
			if ending.want == nil {
				require.Equal(t, "goodbye", string(text), name)
			}
			near.Close()
			far.Close()
		}
	}
}

func TestHalfClosedConnectionStillWrites(t *testing.T) {
	wrapped, far := pair(t)
	require.NoError(t, far.(*net.TCPConn).CloseWrite())
	_, err := wrapped.Read(make([]byte, 1))
	require.Equal(t, io.EOF, err)
	write(t, wrapped, "answer")
	require.NoError(t, wrapped.Close())
	text, err := io.ReadAll(far)
	require.NoError(t, err)
	assert.Equal(t, "answer", string(text))
}

func TestPassedDeadlineBeatsWaitingData(t *testing.T) {
	for name, before := range map[string]func(wrapped, far net.Conn){
		"after a short read": func(wrapped, far net.Conn) { shortRead(t, wrapped, far); write(t, far, "kept") },
		"after a full read": func(wrapped, far net.Conn) {
			write(t, far, "xkept")
			_, err := wrapped.Read(make([]byte, 1))
			require.NoError(t, err)
		},
		"across a hang-up": func(wrapped, far net.Conn) {
			require.NoError(t, wrapped.SetReadDeadline(time.Unix(1, 0)))
			write(t, far, "kept")
			far.Close()
			eventuallyGone(t, wrapped)
		},
	} {
		wrapped, far := pair(t)
		before(wrapped, far)
		require.NoError(t, wrapped.SetReadDeadline(time.Unix(1, 0)))
		buffer := make([]byte, 4)
		_, err := wrapped.Read(buffer)
		require.ErrorIs(t, err, os.ErrDeadlineExceeded, name)

		require.NoError(t, wrapped.SetReadDeadline(time.Now().Add(patience)))
		_, err = io.ReadFull(wrapped, buffer)
		require.NoError(t, err, name)
		assert.Equal(t, "kept", string(buffer), name)
	}
}

func TestCloseEndsAReadWhateverElseHappens(t *testing.T) {
	dial := dialer(t, "tcp")
	for round := range 1000 {
		near, far := dial()
		wrapped := Wrap(near)
		shortRead(t, wrapped, far)
		var all sync.WaitGroup
		all.Go(func() {
			_, err := wrapped.Read(make([]byte, 64))
			assert.True(t, errors.Is(err, net.ErrClosed) || errors.Is(err, io.EOF), "round %d: %v", round, err)
		})
		all.Go(func() { _ = wrapped.SetReadDeadline(time.Time{}) })
		all.Go(func() { wrapped.Close() })
		if round%2 == 0 {
			all.Go(func() { far.Close() })
		}
		wrapped.Close()
		all.Wait()
		far.Close()

		_, err := wrapped.Read(make([]byte, 1))
		require.ErrorIs(t, err, net.ErrClosed)
		_, err = wrapped.Write([]byte("x"))
		require.ErrorIs(t, err, net.ErrClosed)
	}
}

func TestWriteCountsWhatWentBeforeItsDeadline(t *testing.T) {
	wrapped, far := pair(t)
	go func() {
		_, _ = far.Read(make([]byte, 1))
		_ = wrapped.SetWriteDeadline(time.Unix(1, 0))
	}()
	sent, err := wrapped.Write(make([]byte, 64<<20))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.NoError(t, wrapped.Close())
	rest, err := io.Copy(io.Discard, far)
	require.NoError(t, err)
	assert.EqualValues(t, sent, 1+rest)
}

func TestWriteToAVanishedPeerFails(t *testing.T) {
	wrapped, far := pair(t)
	reset(t, far)
	eventuallyGone(t, wrapped)
	for range 2 {
		_, err := wrapped.Write([]byte("x"))
		assert.True(t, errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET), err)
	}
}

func TestGoneSeesBehindUnreadDataAndConsumesNothing(t *testing.T) {
	wrapped, far := pair(t)
	secure := tls.Server(wrapped, nil)
	shortRead(t, wrapped, far)
	write(t, far, "unread")
	assert.False(t, Gone(wrapped))
	assert.False(t, Gone(secure))

	far.Close()
	eventuallyGone(t, secure)
	text, err := io.ReadAll(wrapped)
	require.NoError(t, err)
	assert.Equal(t, "unread", string(text))
	assert.True(t, Gone(far), "closed on this side")
}

func TestOtherConnectionsAreLeftAlone(t *testing.T) {
	pipe, _ := net.Pipe()
	assert.Equal(t, pipe, Wrap(pipe))
	assert.False(t, Gone(pipe))
	wrapped, _ := pair(t)
	assert.Same(t, wrapped, Wrap(wrapped))
}

// echoing returns one round trip over a connection whose other end echoes.
func echoing(t testing.TB, wrap func(net.Conn) net.Conn) (roundTrip func()) {
	near, far := dialer(t, "tcp")()
	near, far = wrap(near), wrap(far)
	t.Cleanup(func() { near.Close(); far.Close() })
	go func() { _, _ = io.Copy(struct{ io.Writer }{far}, struct{ io.Reader }{far}) }()
	buffer := make([]byte, 4096)
	return func() {
		if _, err := near.Write(buffer[:64]); err != nil {
			t.Fatal(err)
		}
		if _, err := near.Read(buffer); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRoundTripAllocatesNothing(t *testing.T) {
	assert.Zero(t, testing.AllocsPerRun(500, echoing(t, Wrap)))
}

func BenchmarkRoundTrip(b *testing.B) {
	for name, wrap := range map[string]func(net.Conn) net.Conn{"plain": func(c net.Conn) net.Conn { return c }, "wrapped": Wrap} {
		b.Run(name, func(b *testing.B) {
			roundTrip := echoing(b, wrap)
			b.ReportAllocs()
			for b.Loop() {
				roundTrip()
			}
		})
	}
}
