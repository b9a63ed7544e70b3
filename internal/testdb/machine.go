package testdb

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Loopback is the address of a local port.
func Loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// ReservePort finds a free TCP port that stays free for a child process to take, even across a
// restart. It lies below the range that the kernel hands out, and holding the UDP port of the same
// number keeps other users of this package away.
func ReservePort() (port int, release func(), err error) {
	for range 200 {
		port = 20000 + rand.IntN(12000)
		claim, err := net.ListenPacket("udp", Loopback(port))
		if err != nil {
			continue
		}
		// A trial listener would stay open in any child forked meanwhile, until its exec.
		if dial(Loopback(port)) != nil {
			return port, func() { claim.Close() }, nil
		}
		claim.Close()
	}
	return 0, nil, errors.New("no free port on loopback")
}

// FreeAddr reserves a loopback address until the test ends.
func FreeAddr(t testing.TB) string {
	t.Helper()
	port, release, err := ReservePort()
	require.NoError(t, err)
	t.Cleanup(release)
	return Loopback(port)
}

// TempDir makes a directory that goes when remove is called or this program dies. It is in /tmp,
// because a Unix socket's path must be short and the servers' account must reach it.
func TempDir() (dir string, remove func(), err error) {
	if dir, err = os.MkdirTemp("/tmp", "writegate-"); err != nil {
		return "", nil, err
	}
	// The pause lets the processes that write there die first.
	callOff, err := afterDeath(`sleep 2; rm -rf "$1"`, dir)
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(dir))
	}
	return dir, func() {
		_ = os.RemoveAll(dir)
		callOff()
	}, nil
}

// Unprivileged is the account to run a server as: "nobody" for root, whom servers refuse, and
// otherwise nil, which is the caller's own.
func Unprivileged() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	account, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("find an account to run the server as: %w", err)
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

// HandOver gives a directory and its contents to an account from Unprivileged.
func HandOver(dir string, account *syscall.Credential) error {
	if account == nil {
		return nil
	}
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, int(account.Uid), int(account.Gid))
	})
}
