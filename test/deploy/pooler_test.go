package deploy

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// behindPgBouncer starts a proxy whose upstream is PgBouncer, and also gives the pooler's own URL.
func behindPgBouncer(t *testing.T, settings string) (*lab.Proxy, string) {
	db, address := testdb.New(t, classify.Postgres), testdb.FreeAddr(t)
	_, port, _ := net.SplitHostPort(address)
	dir, remove, err := testdb.TempDir()
	require.NoError(t, err)
	t.Cleanup(remove)
	file := filepath.Join(dir, "pgbouncer.ini")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil,
		"[databases]\n* = host=127.0.0.1 port=%d\n[pgbouncer]\nlisten_addr=127.0.0.1\nlisten_port=%s\nunix_socket_dir=\n"+
			"auth_type=scram-sha-256\nauth_file=%s/users\n%s\n", db.Server.Port, port, dir, settings), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "users"), fmt.Appendf(nil, "%q %q\n", testdb.User, testdb.Password), 0o600))
	account, err := testdb.Unprivileged()
	require.NoError(t, err)
	require.NoError(t, testdb.HandOver(dir, account))
	command := exec.Command(testdb.Program(t, "pgbouncer"), file)
	command.SysProcAttr = &syscall.SysProcAttr{Credential: account}
	pooler, err := testdb.StartProcess(command, filepath.Join(dir, "log"), syscall.SIGKILL)
	require.NoError(t, err)
	t.Cleanup(func() { pooler.End(syscall.SIGKILL) })
	require.NoError(t, pooler.AwaitListener(address))
	url := testdb.URL(db.Dialect, testdb.User, testdb.Password, address, db.Name)
	return lab.StartOn(t, db, lab.Set("connections.shop.upstream", url)), url
}

func TestResetsBehindASessionPoolerKeepTheGuard(t *testing.T) {
	t.Parallel()
	p, _ := behindPgBouncer(t, "")
	conn, err := pgconn.Connect(t.Context(), lab.WithQuery(p.URL(lab.Agent), "search_path=Nowhere,public&application_name=it's"))
	require.NoError(t, err)
	defer conn.Close(t.Context())
	refused := func(err error) {
		t.Helper()
		require.ErrorContains(t, err, "read-only transaction")
		require.NoError(t, conn.Exec(t.Context(), "ROLLBACK").Close())
	}
	for range 2 {
		for _, first := range [][]string{
			{"RESET ALL"}, {"DISCARD ALL"}, {"RESET ALL", "COMMIT"}, {"BEGIN", "RESET ALL", "COMMIT AND CHAIN"},
			{"BEGIN", "RESET ALL", "COMMIT"}, {"RESET default_transaction_read_only", "COMMIT"},
		} {
			batch := new(pgconn.Batch)
			for _, sql := range first {
				batch.ExecParams(sql, nil, nil, nil, nil)
			}
			batch.ExecParams(lab.DisguisedWrite, nil, nil, nil, nil)
			refused(conn.ExecBatch(t.Context(), batch).Close())
			for _, sql := range first {
				require.NoError(t, conn.Exec(t.Context(), sql).Close())
			}
			refused(conn.Exec(t.Context(), lab.DisguisedWrite).Close())
		}
		refused(conn.Exec(t.Context(), "RESET ALL; COMMIT; "+lab.DisguisedWrite).Close())
		p.Unlock(t)
	}
	assert.Empty(t, p.Notes(t))
	shown, err := conn.Exec(t.Context(), "SELECT concat_ws('|', current_setting('search_path'), current_setting('application_name'), pg_backend_pid())").ReadAll()
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprint("nowhere, public|it's|", conn.PID()), string(shown[0].Rows[0][0]))
	assert.EqualValues(t, 1, p.ApproveCall(t, p.Connect(t).Go(lab.InsertNote)))
}

func TestNothingIsLeftOnAPooledBackend(t *testing.T) {
	t.Parallel()
	p, pooler := behindPgBouncer(t, "server_reset_query=")
	agent := p.Connect(t)
	backend := agent.Value(t, "SELECT pg_backend_pid()")
	agent.Close()
	lab.Until(t, "the backend to close", func() bool { return p.DB.Value(t, "SELECT count(*) FROM pg_stat_activity WHERE pid = "+backend) == "0" })
	lab.Connect(t, pooler).Exec(t, lab.InsertNote)
}

func TestATransactionPoolerIsRefused(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{"", "server_round_robin=1\nmin_pool_size=3", "default_pool_size=1"} {
		p, pooler := behindPgBouncer(t, "pool_mode=transaction\n"+settings)
		_, err := lab.TryConnect(t, p.URL(lab.Agent))
		assert.Contains(t, lab.Denied(t, err, engine.UpstreamDown), "pool_mode = session")
		assert.Contains(t, p.Run(t, "status"), "pooler")
		lab.Connect(t, pooler).Exec(t, lab.InsertNote)
	}
}
