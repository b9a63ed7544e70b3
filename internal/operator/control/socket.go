package control

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

// SocketPath is where the control socket of a state directory is.
func SocketPath(stateDir string) string { return filepath.Join(stateDir, "control.sock") }

// CheckSocketPath refuses a path that the kernel would, with a clearer message than "invalid argument".
func CheckSocketPath(path string) error {
	if limit := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return fmt.Errorf("the control socket's path %s has %d bytes and this system allows %d; use a shorter state directory",
			path, len(path), limit)
	}
	return nil
}

// Listen opens the control socket. It replaces one that is there, so the caller must hold the state
// directory's lock. The socket is bound in a private directory and moved into place, so that it
// never has a mode other than 0600 where anyone else could reach it.
func Listen(stateDir string) (net.Listener, error) {
	path := SocketPath(stateDir)
	if err := CheckSocketPath(path); err != nil {
		return nil, err
	}
	listener, err := bindPrivately(filepath.Join(stateDir, ".bind"), path)
	if err != nil {
		return nil, fmt.Errorf("opening the control socket %s: %w", path, err)
	}
	return listener, nil
}

func bindPrivately(nursery, path string) (net.Listener, error) {
	if err := os.RemoveAll(nursery); err != nil {
		return nil, err
	}
	if err := os.Mkdir(nursery, 0o700); err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(nursery) }()

	bound := filepath.Join(nursery, "sock")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: bound, Net: "unix"})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	file, err := os.Stat(bound)
	if err == nil {
		err = os.Chmod(bound, 0o600)
	}
	if err == nil {
		err = os.Rename(bound, path)
	}
	if err != nil {
		_ = listener.Close()
		return nil, err
	}
	return &socket{listener, path, file}, nil
}

// socket is a listener that removes its file, unless the next proxy's has already replaced it.
type socket struct {
	net.Listener
	path string
	file os.FileInfo
}

func (s *socket) Close() error {
	if now, err := os.Stat(s.path); err == nil && os.SameFile(now, s.file) {
		_ = os.Remove(s.path)
	}
	return s.Listener.Close()
}
