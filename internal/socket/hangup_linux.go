package socket

import (
	"errors"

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
