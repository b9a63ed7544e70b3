package testdb

import (
	"database/sql"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	_ "github.com/jackc/pgx/v5/stdlib" // registers the driver "pgx"
)

type postgresEngine struct{}

func (postgresEngine) install(s *Server) ([]string, error) {
	initdb, err := Find("initdb")
	if err != nil {
		return nil, err
	}
	data, passwordFile := filepath.Join(s.Dir, "data"), filepath.Join(s.Dir, "password")
	if err := os.WriteFile(passwordFile, []byte(Password), 0o600); err != nil {
		return nil, err
	}
	err = s.setUp(initdb, "--no-sync", "--pgdata", data, "--username", User, "--pwfile", passwordFile,
		"--auth=scram-sha-256", "--encoding=UTF8", "--locale=C")
	args := []string{
		filepath.Join(filepath.Dir(initdb), "postgres"), "-D", data,
		"-h", "127.0.0.1", "-p", strconv.Itoa(s.Port), "-k", s.Dir,
		"--fsync=off", "--full_page_writes=off", "--max_connections=300", "--max_prepared_transactions=5",
	}
	if s.CertFile != "" {
		args = append(args, "--ssl=on", "--ssl_cert_file="+s.CertFile, "--ssl_key_file="+s.keyFile)
	}
	return args, err
}

// SIGQUIT, unlike SIGKILL, also ends the server's children and frees its shared memory.
func (postgresEngine) signals() (stop, crash syscall.Signal) { return syscall.SIGINT, syscall.SIGQUIT }

func (postgresEngine) drop(admin *sql.DB, database string) error {
	_, err := admin.Exec("DROP DATABASE IF EXISTS " + database + " WITH (FORCE)")
	return err
}
