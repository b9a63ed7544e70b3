package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/shirou/gopsutil/v4/process"

	"writegate/classify"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// path is one way to the database.
type path struct {
	name, addr, user, password string
	db                         *testdb.DB
	// proxy is nil on the direct path.
	proxy *testdb.Process
}

// url turns TLS off, which PostgreSQL clients would otherwise use with writegate alone.
func (p *path) url() string {
	return testdb.URL(p.db.Dialect, p.user, p.password, p.addr, p.db.Name) + lab.Pick(p.db.Dialect, "?sslmode=disable", "")
}

// usage is the proxy's CPU time so far, in seconds, and its resident memory, in bytes.
func (p *path) usage() (cpu, memory float64, err error) {
	if p.proxy == nil {
		return 0, 0, nil
	}
	proxy := &process.Process{Pid: int32(p.proxy.PID())}
	times, err := proxy.Times()
	if err != nil {
		return 0, 0, err
	}
	info, err := proxy.MemoryInfo()
	if err != nil {
		return 0, 0, err
	}
	return times.User + times.System, float64(info.RSS), nil
}

// cpuFor gives the seconds of CPU that the proxy spends while work runs.
func (p *path) cpuFor(work func() error) (float64, error) {
	before, _, err := p.usage()
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	after, _, err := p.usage()
	return after - before, err
}

// rig is a server with its benchmark tables, and the paths to it: direct, the peer, writegate.
type rig struct {
	db      *testdb.DB
	dir     string
	paths   []*path
	cleanup []func()
}

func (b *bench) rig(ctx context.Context, dialect classify.Dialect) (*rig, error) {
	if r := b.rigs[dialect]; r != nil {
		return r, nil
	}
	r := &rig{}
	b.rigs[dialect] = r
	var remove func()
	var err error
	if r.dir, remove, err = testdb.TempDir(); err != nil {
		return nil, err
	}
	r.cleanup = append(r.cleanup, remove)
	room := lab.Pick(dialect, nil, []string{fmt.Sprintf("--max-connections=%d", b.idleCount+300)})
	server, err := testdb.NewServer(dialect, testdb.Options{Args: room})
	if err != nil {
		return nil, err
	}
	r.cleanup = append(r.cleanup, server.Close)
	if r.db, err = server.Create("shop"); err != nil {
		return nil, err
	}
	r.cleanup = append(r.cleanup, func() { r.db.SQL.Close() })

	direct := &path{name: "direct", addr: server.Addr, user: testdb.User, password: testdb.Password, db: r.db}
	if err := lab.Pick(dialect, preparePgbench, prepareSysbench)(ctx, direct); err != nil {
		return nil, err
	}
	peer, err := r.startPeer(*direct)
	if err != nil {
		return nil, err
	}
	writegate, stop, err := b.startWritegate(r.db, lab.Set("connections.shop.max_sessions", 100))
	if err != nil {
		return nil, err
	}
	r.paths, r.cleanup = []*path{direct, peer, writegate}, append(r.cleanup, stop)
	return r, nil
}

func (r *rig) close() {
	for _, step := range slices.Backward(r.cleanup) {
		step()
	}
}

func (b *bench) startWritegate(db *testdb.DB, options ...lab.Option) (_ *path, stop func(), err error) {
	proxy, err := lab.Prepare(b.binary, db, options...)
	if err != nil {
		return nil, nil, err
	}
	if err := proxy.Launch(); err != nil {
		proxy.Close()
		return nil, nil, err
	}
	return &path{name: "writegate", addr: proxy.Addr, user: lab.Agent, password: lab.Password, db: db, proxy: proxy.Process}, proxy.Close, nil
}

// Both configs take the listening port and the server's. PgBouncer pools by
// session, the nearest that it comes to writegate's one database session for each client.
const (
	pgbouncerConfig = `[databases]
shop = host=127.0.0.1 port=%[2]d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %[1]d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = session
default_pool_size = 100
max_client_conn = 200
`
	haproxyConfig = `global
  maxconn 200
listen shop
  mode tcp
  timeout connect 10s
  timeout client 1h
  timeout server 1h
  bind 127.0.0.1:%[1]d
  server database 127.0.0.1:%[2]d
`
)

// startPeer returns the path that it is given, led through the peer.
func (r *rig) startPeer(peer path) (*path, error) {
	dialect := r.db.Dialect
	peer.name = lab.Pick(dialect, "pgbouncer", "haproxy")
	program, err := testdb.Find(peer.name)
	if err != nil {
		return nil, err
	}
	port, release, err := testdb.ReservePort()
	if err != nil {
		return nil, err
	}
	peer.addr, r.cleanup = testdb.Loopback(port), append(r.cleanup, release)
	for name, text := range map[string]string{
		"peer.conf": fmt.Sprintf(lab.Pick(dialect, pgbouncerConfig, haproxyConfig), port, r.db.Server.Port),
		"users":     fmt.Sprintf("%q %q\n", peer.user, peer.password),
	} {
		if err := os.WriteFile(filepath.Join(r.dir, name), []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	account, err := testdb.Unprivileged()
	if err != nil {
		return nil, err
	}
	if err := testdb.HandOver(r.dir, account); err != nil {
		return nil, err
	}
	cmd := exec.Command(program, lab.Pick(dialect, []string{"peer.conf"}, []string{"-db", "-f", "peer.conf"})...)
	cmd.Dir, cmd.SysProcAttr = r.dir, &syscall.SysProcAttr{Credential: account}
	if peer.proxy, err = testdb.StartProcess(cmd, filepath.Join(r.dir, "log"), syscall.SIGKILL); err != nil {
		return nil, err
	}
	r.cleanup = append(r.cleanup, func() { peer.proxy.End(syscall.SIGKILL) })
	return &peer, peer.proxy.AwaitListener(peer.addr)
}

// output runs a load generator to its end.
func output(ctx context.Context, name string, args ...string) (string, error) {
	program, err := testdb.Find(name)
	if err != nil {
		return "", err
	}
	text, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", name, err, text)
	}
	return string(text), nil
}
