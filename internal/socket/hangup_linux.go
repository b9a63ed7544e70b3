package socket

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// hungUp asks for POLLRDHUP alone; poll adds POLLHUP and POLLERR unasked.
func hungUp(fd uintptr) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// hangups is an epoll set that hears of closes and resets only, so data never wakes it. One serves
// the whole process, with one goroutine and no timer.
type hangups struct {
	epoll     int
	lastID    atomic.Int32
	callbacks sync.Map // int32 to func()
}

var processHangups = sync.OnceValues(func() (*hangups, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	// A non-blocking file joins the runtime's poller, so waiting on it holds no thread.
	if err := unix.SetNonblock(epoll, true); err != nil {
		return nil, errors.Join(err, unix.Close(epoll))
	}
	file := os.NewFile(uintptr(epoll), "hangups")
	raw, err := file.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	// Only a file that the poller accepted takes deadlines.
	if err := file.SetReadDeadline(never); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	h := &hangups{epoll: epoll}
	go raw.Read(h.deliver) //nolint:errcheck // it never returns: deliver is never done and the file is never closed
	return h, nil
})

// deliver runs the callbacks that are due, then asks to wait for more.
func (h *hangups) deliver(uintptr) (done bool) {
	var events [64]unix.EpollEvent
	for {
		n, err := unix.EpollWait(h.epoll, events[:], 0)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		for _, event := range events[:max(n, 0)] {
			if callback, ok := h.callbacks.Load(event.Fd); ok {
				callback.(func())()
			}
		}
		if n < len(events) {
			return false
		}
	}
}

// watch calls back once when the other side closes or resets, or at once if it already has. Closing
// the socket takes it out of the set; forget frees the callback.
func (h *hangups) watch(raw syscall.RawConn, callback func()) (forget func(), err error) {
	id := h.lastID.Add(1)
	for !h.claim(id, callback) {
		id = h.lastID.Add(1)
	}
	forget = func() { h.callbacks.Delete(id) }
	var addErr error
	err = raw.Control(func(fd uintptr) {
		event := unix.EpollEvent{Events: unix.EPOLLRDHUP | unix.EPOLLONESHOT, Fd: id}
		addErr = unix.EpollCtl(h.epoll, unix.EPOLL_CTL_ADD, int(fd), &event)
	})
	if err = errors.Join(err, addErr); err != nil {
		forget()
	}
	return forget, err
}

// claim fails only when the ids have wrapped round to a connection that is still open.
func (h *hangups) claim(id int32, callback func()) bool {
	_, taken := h.callbacks.LoadOrStore(id, callback)
	return !taken
}
