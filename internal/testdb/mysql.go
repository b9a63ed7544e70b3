package testdb

import (
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/go-sql-driver/mysql"
)

type mysqlEngine struct{}

func (mysqlEngine) install(s *Server) ([]string, error) {
	server, mariadb, err := findMySQLServer()
	if err != nil {
		return nil, err
	}
	s.MariaDB = mariadb
	initFile := filepath.Join(s.Dir, "init.sql")
	grants := fmt.Sprintf("CREATE USER IF NOT EXISTS %s IDENTIFIED BY '%s';\nGRANT ALL ON *.* TO %[1]s WITH GRANT OPTION;\n",
		User, Password)
	if err := os.WriteFile(initFile, []byte(grants), 0o600); err != nil {
		return nil, err
	}

	// A starting server deletes the temporary tables it finds in its tmpdir, so no two may share one.
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(s.Dir, "data"), "--tmpdir=" + s.Dir, "--innodb-doublewrite=0"}
	var setUp []string
	if mariadb {
		installer, err := Find("mariadb-install-db")
		if err != nil {
			return nil, err
		}
		common = append(common, "--innodb-log-file-size=16M", "--debug-no-sync")
		// --force lets the installer go on where the host's own name does not resolve.
		setUp = slices.Concat([]string{installer}, common, []string{"--force", "--skip-test-db", "--skip-name-resolve"})
	} else {
		common = append(common, "--innodb-redo-log-capacity=32M", "--mysqlx=0", "--skip-log-bin")
		setUp = slices.Concat([]string{server}, common, []string{"--initialize-insecure"})
	}
	args := slices.Concat([]string{server}, common, []string{
		"--bind-address=127.0.0.1", "--port=" + strconv.Itoa(s.Port), "--socket=" + filepath.Join(s.Dir, "mysql.sock"),
		"--init-file=" + initFile, "--skip-name-resolve", "--character-set-server=utf8mb4", "--local-infile=1",
		"--max-connections=300", "--max-allowed-packet=128M", "--innodb-flush-log-at-trx-commit=2",
	})
	if s.CertFile != "" {
		args = append(args, "--ssl-cert="+s.CertFile, "--ssl-key="+s.keyFile)
	}
	return args, s.setUp(setUp...)
}

// findMySQLServer prefers MariaDB, unless MYSQL_BIN holds only MySQL.
func findMySQLServer() (path string, mariadb bool, err error) {
	if dir := os.Getenv("MYSQL_BIN"); dir != "" {
		if path, ok := findIn("mariadbd", dir); ok {
			return path, true, nil
		}
		if path, ok := findIn("mysqld", dir); ok {
			return path, false, nil
		}
		return "", false, fmt.Errorf("MYSQL_BIN is %s, which holds neither mysqld nor mariadbd", dir)
	}
	path, err = Find("mariadbd")
	return path, true, err
}

func (mysqlEngine) signals() (stop, crash syscall.Signal) { return syscall.SIGTERM, syscall.SIGKILL }

// drop first ends the database's sessions, whose open transactions would block it.
func (mysqlEngine) drop(admin *sql.DB, database string) error {
	// Another test's session is listed in this database for a moment when it reads a definition there.
	rows, err := admin.Query(`SELECT id FROM information_schema.processlist WHERE db = ?
		AND COALESCE(info, '') NOT REGEXP '^SHOW CREATE |information_schema'`, database)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var id string
		if err := rows.Scan(&id); err != nil {
			return err
		}
		_, _ = admin.Exec("KILL " + id) // it may have ended by itself
	}
	if err := rows.Err(); err != nil {
		return err
	}
	_, err = admin.Exec("SET lock_wait_timeout = 60; DROP DATABASE IF EXISTS " + database)
	return err
}

func openMySQL(u *url.URL) (*sql.DB, error) {
	config, err := mysql.ParseDSN(fmt.Sprintf("tcp(%s)%s?multiStatements=true&%s", u.Host, u.Path, u.RawQuery))
	if err != nil {
		return nil, err
	}
	config.User = u.User.Username()
	config.Passwd, _ = u.User.Password()
	config.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}
