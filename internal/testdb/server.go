package testdb

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"writegate/classify"
)

//go:embed testdata/*.sql
var fixtures embed.FS

// Options shape a private server.
type Options struct {
	// TLS gives the server a self-signed certificate for localhost and 127.0.0.1, in Server.CertFile.
	TLS bool
	// Args follow the server's own arguments, in the form --name=value.
	Args []string
}

// engine is what differs between the kinds of server.
type engine interface {
	// install makes the data directory, and returns the server's command line.
	install(s *Server) ([]string, error)
	// signals end the server cleanly, and as a crash would.
	signals() (stop, crash syscall.Signal)
	drop(admin *sql.DB, database string) error
}

// Server is a throwaway database server.
type Server struct {
	Dialect classify.Dialect
	MariaDB bool
	// Addr is the server's host and port, which a restart keeps.
	Addr string
	Port int
	// Dir holds the data directory, the Unix socket and the file "log".
	Dir string
	// CertFile is set by Options.TLS. The certificate is its own authority.
	CertFile string

	engine  engine
	keyFile string
	args    []string
	account *syscall.Credential
	admin   *sql.DB
	process *Process
	cleanup []func()
}

// NewServer installs and starts a server, which the caller must close.
func NewServer(dialect classify.Dialect, options Options) (*Server, error) {
	s := &Server{Dialect: dialect, engine: mysqlEngine{}}
	if dialect == classify.Postgres {
		s.engine = postgresEngine{}
	}
	err := s.install(options)
	if err == nil {
		err = s.Start()
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("start a %s server: %w", dialect, err)
	}
	return s, nil
}

func (s *Server) install(options Options) error {
	dir, remove, err := TempDir()
	if err != nil {
		return err
	}
	s.cleanup = append(s.cleanup, remove)
	port, release, err := ReservePort()
	if err != nil {
		return err
	}
	s.cleanup = append(s.cleanup, release)
	s.Dir, s.Port, s.Addr = dir, port, Loopback(port)
	if s.account, err = Unprivileged(); err != nil {
		return err
	}
	if options.TLS {
		if s.CertFile, s.keyFile, err = WriteCertificate(dir); err != nil {
			return err
		}
	}
	if s.args, err = s.engine.install(s); err != nil {
		return err
	}
	s.args = append(s.args, options.Args...)
	maintenance := map[classify.Dialect]string{classify.Postgres: "postgres"}[s.Dialect]
	if s.admin, err = Open(s.URL(maintenance)); err != nil {
		return err
	}
	s.admin.SetMaxIdleConns(0)
	return nil
}

func (s *Server) command(args []string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = s.Dir
	// PostgreSQL on macOS refuses to start with no locale set.
	cmd.Env = append(os.Environ(), "LC_ALL=C", "TMPDIR="+s.Dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.account}
	return cmd
}

// setUp runs the program that makes the data directory.
func (s *Server) setUp(args ...string) error {
	if err := HandOver(s.Dir, s.account); err != nil {
		return err
	}
	if output, err := s.command(args).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return nil
}

// Start starts a stopped server, and waits until it takes logins.
func (s *Server) Start() (err error) {
	_, crash := s.engine.signals()
	if s.process, err = StartProcess(s.command(s.args), filepath.Join(s.Dir, "log"), crash); err != nil {
		return err
	}
	return s.process.Await(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		return s.admin.PingContext(ctx)
	})
}

// Stop ends the sessions and shuts the server down cleanly. Its data stays.
func (s *Server) Stop() {
	stop, _ := s.engine.signals()
	s.process.End(stop)
}

// Crash ends the server with no shutdown, so that the next Start has to recover.
func (s *Server) Crash() {
	_, crash := s.engine.signals()
	s.process.End(crash)
}

// Close ends the server and deletes its data.
func (s *Server) Close() {
	if s.admin != nil {
		s.admin.Close()
	}
	if s.process != nil {
		s.Crash()
	}
	for _, step := range s.cleanup {
		step()
	}
}

// URL logs in to a database as the superuser.
func (s *Server) URL(database string) string {
	return URL(s.Dialect, User, Password, s.Addr, database)
}

// Create makes a database and loads the shop into it. The caller closes DB.SQL.
func (s *Server) Create(name string) (*DB, error) {
	fixture, err := fixtures.ReadFile("testdata/" + string(s.Dialect) + ".sql")
	if err != nil {
		return nil, err
	}
	if s.MariaDB {
		fixture = append(fixture, "CREATE SEQUENCE ticket_seq NOCACHE"...)
	}
	if _, err := s.admin.Exec("CREATE DATABASE " + name); err != nil {
		return nil, err
	}
	db := &DB{URL: s.URL(name), Name: name, Dialect: s.Dialect, MariaDB: s.MariaDB, Server: s}
	if db.SQL, err = Open(db.URL); err != nil {
		return nil, err
	}
	if _, err := db.SQL.Exec(string(fixture)); err != nil {
		db.SQL.Close()
		return nil, fmt.Errorf("load the shop: %w", err)
	}
	return db, nil
}

// URL spells a postgres:// or mysql:// URL.
func URL(dialect classify.Dialect, user, password, addr, database string) string {
	u := url.URL{Scheme: string(dialect), User: url.UserPassword(user, password), Host: addr, Path: "/" + database}
	return u.String()
}

// Open makes a pool of pgx or go-sql-driver sessions for a URL. The URL's query holds the driver's
// own options.
func Open(address string) (*sql.DB, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	if u.Scheme == string(classify.MySQL) {
		return openMySQL(u)
	}
	return sql.Open("pgx", address)
}
