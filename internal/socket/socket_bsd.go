//go:build darwin || dragonfly || freebsd || netbsd || openbsd

package socket

import (
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

func wrap(conn net.Conn) net.Conn { return conn }

// hungUp uses a kqueue, which reports the end of a stream behind unread data.
func hungUp(fd uintptr) bool {
	queue, err := unix.Kqueue()
	if err != nil {
		return false
	}
	defer unix.Close(queue)
	events := make([]unix.Kevent_t, 1)
	for {
		unix.SetKevent(&events[0], int(fd), unix.EVFILT_READ, unix.EV_ADD)
		n, err := unix.Kevent(queue, events, events, &unix.Timespec{})
		if !errors.Is(err, unix.EINTR) {
			return n > 0 && events[0].Flags&unix.EV_EOF != 0
		}
	}
}
