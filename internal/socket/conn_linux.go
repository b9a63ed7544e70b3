package socket

import (
	"errors"
	"io"
	"iter"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

var (
	never   time.Time
	longAgo = time.Unix(1, 0)
)

// conn saves two things. Its system calls never block, so they skip the scheduler. And a short read
// has emptied the socket, so the next Read waits for the poller's next edge without first trying a
// read that would end in EAGAIN.
//
// RawConn.Read forgets earlier edges on entry, so that wait is sound only inside the call that made
// the short read. A coroutine stays in that call between one Read and the next.
//
// A close that arrives together with data has no edge of its own. So when the other side hangs up,
// the coroutine retires, and the ordinary Read takes over.
type conn struct {
	net.Conn
	raw    syscall.RawConn
	forget func()
	pacer  pacer

	// readMu is held while the coroutine runs or waits, and guards the three fields after it.
	readMu sync.Mutex
	into   []byte
	resume func() (received, bool)
	stop   func()

	retiring atomic.Bool
	// deadlineMu is held for the whole of retire, which borrows the read deadline.
	deadlineMu   sync.Mutex
	readDeadline time.Time

	writeMu  sync.Mutex
	unsent   []byte
	writeErr error
	sendFunc func(fd uintptr) bool // c.send, made once
}

type received struct {
	n   int
	err error
}

func wrap(plain net.Conn) net.Conn {
	var raw syscall.RawConn
	var err error
	switch stream := plain.(type) {
	case *net.TCPConn:
		raw, err = stream.SyscallConn()
	case *net.UnixConn:
		raw, err = stream.SyscallConn()
	default:
		return plain
	}
	hangups, watchErr := processHangups()
	if err != nil || watchErr != nil {
		return plain
	}
	c := &conn{Conn: plain, raw: raw}
	c.sendFunc = c.send
	c.resume, c.stop = iter.Pull(c.receive)
	forget, err := hangups.watch(raw, c.retire)
	if err != nil {
		c.stop()
		return plain
	}
	c.forget = sync.OnceFunc(forget)
	return c
}

// NetConn is for Gone. Reading from it would wait for the coroutine.
func (c *conn) NetConn() net.Conn { return c.Conn }

func (c *conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if c.pacer.due() {
		time.Sleep(pause)
	}
	c.readMu.Lock()
	c.into = p
	got, alive := c.resume()
	c.into = nil
	c.readMu.Unlock()
	if alive && (got.err == nil || !c.retiring.Load() || !errors.Is(got.err, os.ErrDeadlineExceeded)) {
		c.pacer.read(got.n, len(p))
		return got.n, got.err
	}
	c.retire() // waits until the caller's deadline is back
	return c.Conn.Read(p)
}

// receive is the coroutine. Each time it is resumed, it yields the outcome of one read into c.into.
func (c *conn) receive(yield func(received) bool) {
	var got received
	stopped := false
	attempt := func(fd uintptr) (done bool) {
		n, errno := transfer(unix.SYS_RECVFROM, fd, c.into, 0)
		switch {
		case errno == unix.EAGAIN:
			return false
		case errno != 0:
			got = received{err: c.failure("read", os.NewSyscallError("recvfrom", errno))}
		case n == 0:
			got = received{err: io.EOF}
		case n == len(c.into):
			got = received{n: n}
		default:
			stopped = !yield(received{n: n})
			return stopped
		}
		return true
	}
	for {
		if err := c.raw.Read(attempt); err != nil {
			got = received{err: c.failure("read", errors.Unwrap(err))}
		}
		if stopped || !yield(got) {
			return
		}
	}
}

// retire ends the coroutine, interrupting its wait if need be.
func (c *conn) retire() {
	c.deadlineMu.Lock()
	defer c.deadlineMu.Unlock()
	if c.retiring.Swap(true) {
		return
	}
	// Setting a deadline fails only on a closed connection, where no wait is left to interrupt.
	_ = c.Conn.SetReadDeadline(longAgo)
	c.readMu.Lock()
	c.stop()
	c.readMu.Unlock()
	_ = c.Conn.SetReadDeadline(c.readDeadline)
}

func (c *conn) Write(p []byte) (int, error) {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	c.pacer.wrote()
	c.unsent, c.writeErr = p, nil
	if err := c.raw.Write(c.sendFunc); err != nil {
		c.writeErr = errors.Unwrap(err)
	}
	n := len(p) - len(c.unsent)
	c.unsent = nil
	if c.writeErr != nil {
		return n, c.failure("write", c.writeErr)
	}
	return n, nil
}

func (c *conn) send(fd uintptr) (done bool) {
	for len(c.unsent) > 0 {
		n, errno := transfer(unix.SYS_SENDTO, fd, c.unsent, unix.MSG_NOSIGNAL)
		if errno == unix.EAGAIN {
			return false
		}
		if errno != 0 {
			c.writeErr = os.NewSyscallError("sendto", errno)
			break
		}
		c.unsent = c.unsent[n:]
	}
	return true
}

// transfer makes a recvfrom or sendto call, which unlike read and write skip the file layer.
func transfer(call, fd uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	for {
		n, _, errno := syscall.RawSyscall6(call, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), flags, 0, 0)
		if errno != unix.EINTR {
			return int(n), errno
		}
	}
}

func (c *conn) failure(op string, err error) error {
	return &net.OpError{Op: op, Net: c.LocalAddr().Network(), Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}

func (c *conn) SetDeadline(t time.Time) error {
	if err := c.SetReadDeadline(t); err != nil {
		return err
	}
	return c.SetWriteDeadline(t)
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.deadlineMu.Lock()
	defer c.deadlineMu.Unlock()
	c.readDeadline = t
	return c.Conn.SetReadDeadline(t)
}

// Close retires the coroutine first, since closing waits for every call on the descriptor to return.
func (c *conn) Close() error {
	c.forget()
	c.retire()
	return c.Conn.Close()
}
