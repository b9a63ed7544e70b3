package main

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"writegate/internal/config"
	"writegate/internal/operator/control"
)

// The config files that are looked for when none is named.
const (
	localConfig  = "writegate.yaml"
	systemConfig = "/etc/writegate/writegate.yaml"
)

// findConfig gives the config file that was named, or else the first default that exists.
func (a *app) findConfig() (string, error) {
	if named := cmp.Or(a.configFile, os.Getenv("WRITEGATE_CONFIG")); named != "" {
		return named, nil
	}
	return defaultConfig(localConfig, systemConfig)
}

func (a *app) loadConfig() (file string, cfg *config.Config, err error) {
	if file, err = a.findConfig(); err != nil {
		return "", nil, err
	}
	cfg, err = config.Load(file)
	return file, cfg, err
}

// defaultConfig passes over a working directory that cannot be searched, as is usual under sudo -u.
func defaultConfig(local, system string) (string, error) {
	if _, err := os.Lstat(local); err == nil {
		return local, nil
	}
	if _, err := os.Stat(system); !errors.Is(err, fs.ErrNotExist) {
		return system, nil
	}
	return "", fmt.Errorf("there is no %s here and no %s; give --config FILE, write one with 'writegate init', or run 'writegate serve' without one, with the database's URL in DATABASE_URL or --upstream",
		local, system)
}

// remote gives the address of a proxy on another machine, unless a flag names one on this.
func (a *app) remote() string {
	if a.socket != "" || a.configFile != "" {
		return ""
	}
	return os.Getenv("WRITEGATE_URL")
}

// findSocket gives the control socket that was named, directly or through a config. Flags come
// before the environment.
func (a *app) findSocket() (string, error) {
	switch {
	case a.socket != "":
		return a.socket, nil
	case a.configFile != "":
		return socketOf(a.configFile)
	case os.Getenv("WRITEGATE_SOCKET") != "":
		return os.Getenv("WRITEGATE_SOCKET"), nil
	case os.Getenv("WRITEGATE_CONFIG") != "":
		return socketOf(os.Getenv("WRITEGATE_CONFIG"))
	default:
		return a.discoverSocket()
	}
}

func socketOf(configFile string) (string, error) {
	stateDir, err := config.LoadStateDir(configFile)
	return control.SocketPath(stateDir), err
}

// discoverSocket looks at the default config and at this user's `serve --upstream` proxies. It
// never chooses between two that are running, since a lock on the wrong one would look like success.
func (a *app) discoverSocket() (string, error) {
	candidates := userSockets()
	var configErr error
	if file, err := a.findConfig(); err == nil {
		var socket string
		if socket, configErr = socketOf(file); configErr == nil && !slices.Contains(candidates, socket) {
			candidates = slices.Insert(candidates, 0, socket)
		}
	}
	running := slices.DeleteFunc(slices.Clone(candidates), func(socket string) bool { return !answers(socket) })
	switch {
	case len(running) == 1:
		return running[0], nil
	case len(running) > 1:
		return "", fmt.Errorf("%d proxies are running; choose one with\n  --socket %s", len(running), strings.Join(running, "\n  --socket "))
	case configErr != nil:
		return "", configErr
	case len(candidates) == 0:
		return "", fmt.Errorf("%w: none is running for this user, and there is no %s here", control.ErrUnreachable, localConfig)
	default:
		return candidates[0], nil
	}
}

func answers(socket string) bool {
	conn, err := net.DialTimeout("unix", socket, time.Second)
	return err == nil && conn.Close() == nil
}

// userStateRoot holds a state directory for each upstream that this user has served without a config.
func userStateRoot() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "writegate"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("there is no place for the proxy's state (%w); give --state-dir", err)
	}
	return filepath.Join(home, ".local", "state", "writegate"), nil
}

// userStateDir is the same for one database and account each time, so that rules and the log
// carry over, and differs for any other.
func userStateDir(upstream config.Upstream) (string, error) {
	root, err := userStateRoot()
	identity := sha256.Sum256(fmt.Appendf(nil, "%s %q %d %q %q", upstream.Dialect, upstream.Host, upstream.Port, upstream.User, upstream.Database))
	return filepath.Join(root, fmt.Sprintf("%x", identity[:6])), err
}

// userSockets lists where this user's proxies would listen, the most recently run first.
func userSockets() (sockets []string) {
	root, err := userStateRoot()
	if err != nil {
		return nil
	}
	entries, _ := os.ReadDir(root) // a user who never served has none
	changed := map[string]time.Time{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.IsDir() {
			socket := control.SocketPath(filepath.Join(root, entry.Name()))
			sockets, changed[socket] = append(sockets, socket), info.ModTime()
		}
	}
	slices.SortFunc(sockets, func(a, b string) int { return changed[b].Compare(changed[a]) })
	return sockets
}

func (a *app) stateDir() (string, error) {
	if a.remote() != "" {
		return "", errors.New("this reads the proxy's own files, so it cannot use WRITEGATE_URL; run it on the proxy's machine, or give --config")
	}
	socket, err := a.findSocket()
	return filepath.Dir(socket), err
}
