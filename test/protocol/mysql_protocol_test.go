package protocol

import (
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// mysqlReads are commands that a proxy must answer with a server's own bytes.
func mysqlReads(database string, id []byte) [][]byte {
	commands := [][]byte{
		{mysql.COM_PING}, {mysql.COM_SET_OPTION, 0, 0},
		mysqlCommand(mysql.COM_INIT_DB, database), mysqlCommand(mysql.COM_INIT_DB, "no`such"),
		mysqlCommand(mysql.COM_FIELD_LIST, "orders\x00"), mysqlCommand(mysql.COM_FIELD_LIST, "nothing\x00"),
		mysqlExecute(id, 0, "\x00\x01\x01\x00\x03"), mysqlExecute(id, 0, "\x01\x00"),
		mysqlExecute(id, 1, "\x00\x01\x01\x00\x01"),
		slices.Concat([]byte{mysql.COM_STMT_FETCH}, id, []byte{2, 0, 0, 0}),
		append([]byte{mysql.COM_STMT_RESET}, id...),
	}
	for _, sql := range []string{
		"", "/* nothing */", "SELECT * FROM customers ORDER BY id", "SELECT id FROM orders WHERE id < 0", "SELECT nope FROM orders",
		"SELECT 1; SELECT name FROM customers WHERE id = 3; DO 1", "SELECT 1; SELECT * FROM nothing; SELECT 2",
		"BEGIN", "COMMIT", "ROLLBACK", "SET autocommit = 0", "SET autocommit = 1", "SAVEPOINT a", "COMMIT AND CHAIN",
		"SET NAMES latin1", "SET NAMES utf8mb4", "SET sql_mode = 'NO_BACKSLASH_ESCAPES'", "SET sql_mode = DEFAULT",
	} {
		commands = append(commands, mysqlQuery(sql))
	}
	return commands
}

func mysqlWithoutWarnings(packet string, oldEOF bool) string {
	seq, payload, _ := strings.Cut(packet, " ")
	switch {
	case payload[0] == mysql.EOF_HEADER && oldEOF:
		return seq + " " + payload[:1] + payload[3:]
	case payload[0] == mysql.EOF_HEADER, payload[0] == mysql.OK_HEADER && len(payload) == 7:
		return seq + " " + payload[:5]
	}
	return packet
}

func TestMySQLReadsGetAServersOwnPackets(t *testing.T) {
	p := mysqlStart(t)
	for seed := range uint64(12) {
		var options []client.Option
		if seed%2 == 0 {
			options = append(options, mysqlOldEOF)
		}
		if seed == 6 {
			p.Unlock(t)
		}
		var transcripts [2][]string
		for i, address := range []string{p.DB.URL, p.URL(lab.Agent)} {
			c, random := mysqlConnect(t, address, options...), rand.New(rand.NewPCG(seed, 1))
			id := c.prepare("SELECT id, name FROM customers WHERE id > ? ORDER BY id")
			commands := mysqlReads(p.DB.Name, id)
			c.send(commands[6])
			for range 40 {
				n := random.IntN(len(commands))
				c.send(commands[n])
				transcripts[i] = append(transcripts[i], fmt.Sprint("command ", n))
				for _, packet := range c.replies() {
					// MySQL repeats an earlier statement's count of warnings in the reply to other commands.
					if code := commands[n][0]; code != mysql.COM_QUERY && code != mysql.COM_STMT_EXECUTE {
						packet = mysqlWithoutWarnings(packet, seed%2 == 0)
					}
					if strings.Contains(packet, "no open cursor") {
						packet = "no open cursor"
					}
					transcripts[i] = append(transcripts[i], fmt.Sprintf("%q", packet))
				}
			}
			require.NoError(t, c.Close())
		}
		require.Equal(t, transcripts[0], transcripts[1], "seed %d", seed)
	}
}

func TestMySQLLoginsAndGreeting(t *testing.T) {
	p := mysqlStart(t)
	secure := func(c *client.Conn) error {
		c.SetTLSConfig(&tls.Config{InsecureSkipVerify: true})
		return c.SetCollation("latin1_swedish_ci")
	}
	direct, c := mysqlConnect(t, p.DB.URL), mysqlConnect(t, p.URL(lab.Agent), secure)
	assert.Equal(t, direct.GetServerVersion(), c.GetServerVersion())
	assert.Equal(t, "latin1_swedish_ci", c.value("SELECT @@collation_connection"))

	nameless := strings.TrimSuffix(p.URL(lab.Agent), p.DB.Name)
	assert.Equal(t, p.DB.Name, mysqlConnect(t, nameless).value("SELECT DATABASE()"))
	_, err := mysqlDial(t, nameless+"mysql")
	assert.Contains(t, mysqlFailed(t, err, 1044), "writegate:")
	_, err = mysqlDial(t, p.URL(lab.Agent), func(c *client.Conn) error { return c.SetCollation("gbk_chinese_ci") })
	assert.Contains(t, mysqlFailed(t, err, 1235), "gbk")

	plugins := []string{"caching_sha2_password", "sha256_password"}
	if p.DB.MariaDB {
		plugins = append(plugins, "mysql_native_password")
	}
	for _, plugin := range plugins {
		for _, encryption := range map[bool][]string{true: {"--ssl", "--skip-ssl"}, false: {"--ssl-mode=REQUIRED", "--ssl-mode=DISABLED"}}[p.DB.MariaDB] {
			assert.Equal(t, "1\n", lab.Output(t, p.Shell(t, p.URL(lab.Agent), "SELECT 1", "--default-auth="+plugin, encryption)))
		}
	}
}

func TestMySQLResetsLeaveTheGuardOn(t *testing.T) {
	p := mysqlStart(t)
	p.Unlock(t, "--mode", "full-access")
	c := mysqlConnect(t, p.URL(lab.Agent))
	for _, reset := range []func(){
		func() {
			c.send([]byte{mysql.COM_RESET_CONNECTION})
			require.Equal(t, []string{"1 \x00\x00\x00\x02\x00\x00\x00"}, c.replies())
		},
		func() { require.NoError(t, c.ChangeUser(lab.Agent, lab.Password, p.DB.Name)) },
	} {
		c.run("SET sql_mode = 'NO_BACKSLASH_ESCAPES'", "PREPARE p FROM 'SELECT 1'", "BEGIN", "INSERT INTO notes (body) VALUES ('x')")
		reset()
		assert.Equal(t, "';", c.value(`SELECT '\';'`))
		c.fails(1243, "EXECUTE p")
		c.fails(1792, "SELECT vouched_note('y')")
		assert.Empty(t, p.Notes(t))
	}
	mysqlFailed(t, c.ChangeUser(lab.Agent, "wrong", p.DB.Name), 1045)
}

func TestMySQLChangeOfUserTakesTheNewAgentsRights(t *testing.T) {
	p := mysqlStart(t, lab.Set("connections.shop.max_sessions", 1))
	p.Unlock(t, "--mode", "full-access")
	c := mysqlConnect(t, p.URL(lab.Agent))
	c.run("SET @secret = 1")
	require.NoError(t, c.ChangeUser(lab.ReadOnlyAgent, lab.Password, p.DB.Name))
	assert.Equal(t, "1", c.value("SELECT @secret IS NULL"))
	c.fails(1792, mysqlInsert)
	assert.Equal(t, lab.ReadOnlyAgent, p.Entry(t, mysqlInsert).Agent)

	require.NoError(t, c.ChangeUser(lab.Agent, lab.Password, p.DB.Name))
	c.run(mysqlInsert)
	mysqlFailed(t, c.ChangeUser(testdb.User, testdb.Password, p.DB.Name), 1045)
	assert.Error(t, c.Ping())
}

func TestMySQLOtherCommandsAreRefused(t *testing.T) {
	c := mysqlConnect(t, mysqlStart(t).URL(lab.Agent))
	for _, command := range [][]byte{
		{}, {mysql.COM_DEBUG}, {mysql.COM_REFRESH, 1}, mysqlCommand(mysql.COM_DROP_DB, "nothing"), {mysql.COM_BINLOG_DUMP}, {0xfa},
		{mysql.COM_STMT_EXECUTE, 1}, mysqlExecute([]byte{9, 9, 9, 9}, 0, ""), mysqlCommand(mysql.COM_STMT_PREPARE, "DELETE FROM '"),
	} {
		c.send(command)
		assert.Regexp(t, "(?s)^1 .*writegate:", strings.Join(c.replies(), ""))
	}
	c.send([]byte{mysql.COM_SET_OPTION, 1, 0})
	c.replies()
	c.fails(1064, "SELECT 1; SELECT 2")
	assert.Equal(t, "1", c.value("SELECT 1;"))
}

func TestMySQLServerWithUnusualDefaultsAndLargePackets(t *testing.T) {
	t.Parallel()
	db := testdb.Private(t, classify.MySQL, testdb.Options{TLS: true, Args: []string{"--transaction-isolation=SERIALIZABLE", "--autocommit=0"}})
	secure := lab.StartOn(t, db, lab.Set("connections.shop.upstream", db.URL+"?sslmode=require"))
	assert.Regexp(t, `Ssl_version\tTLS`, lab.Output(t, secure.Shell(t, secure.URL(lab.Agent), "SHOW STATUS LIKE 'Ssl_version'")))

	p := lab.StartOn(t, db)
	c := mysqlConnect(t, p.URL(lab.Agent), func(c *client.Conn) error { return c.SetCapability(mysql.CLIENT_LOCAL_FILES) })
	assert.False(t, c.IsAutoCommit())
	c.run("SELECT * FROM orders")
	p.DB.Exec(t, "SELECT * FROM orders FOR UPDATE NOWAIT; COMMIT")

	// These rows and requests end on, before and after the edge of a packet.
	for _, size := range []int{1<<24 - 6, 1<<24 - 5, 1 << 24} {
		assert.Len(t, c.value(fmt.Sprintf("SELECT REPEAT('x', %d)", size)), size)
	}
	for _, size := range []int{1<<24 - 19, 1 << 24} {
		assert.Equal(t, fmt.Sprint(size), c.value("SELECT LENGTH('"+strings.Repeat("x", size)+"')"))
	}
	assert.Contains(t, c.fails(1153, "SELECT '"+strings.Repeat("x", 65<<20)+"'"), "writegate:")
	c.run("SET autocommit = 1")

	const load = "LOAD DATA LOCAL INFILE 'notes.txt' INTO TABLE notes (body)"
	upload := func() (int64, error) {
		result, err := c.ExecQueryRelayLocalInfile(load, func([]byte) (io.Reader, error) {
			return strings.NewReader(strings.Repeat("a line of the file\n", 5000)), nil
		})
		if err != nil {
			return 0, err
		}
		return int64(result.AffectedRows), nil
	}
	c.fails(1792, load)
	p.Unlock(t)
	bounded := lab.Go(upload)
	p.Approve(t, p.Card(t).ID, "--max-rows", "10")
	mysqlFailed(t, bounded.Fails(t), 1227)
	free := lab.Go(upload)
	p.Approve(t, p.Card(t).ID)
	assert.EqualValues(t, 5000, free.Succeeds(t))
	assert.Len(t, p.Notes(t), 5000)

	p.DB.Exec(t, "SET GLOBAL character_set_client = gbk, GLOBAL character_set_server = gbk")
	c.send([]byte{mysql.COM_RESET_CONNECTION})
	if _, err := c.ReadOKPacket(); err == nil {
		assert.Equal(t, "utf8mb4", c.value("SELECT @@character_set_client"))
	} else {
		assert.Contains(t, mysqlFailed(t, err, 1235), "gbk")
	}
}

func TestMySQLKillTakesEitherID(t *testing.T) {
	p := mysqlStart(t)
	p.Unlock(t)
	c, killer := mysqlConnect(t, p.URL(lab.Agent)), mysqlConnect(t, p.URL(lab.Agent))
	serverID := c.value("SELECT CONNECTION_ID()")
	start := func(sql string) *lab.Call {
		return lab.Go(func() (int64, error) {
			_, err := c.Execute(sql)
			return 0, err
		})
	}
	for _, id := range []string{serverID, fmt.Sprint(c.GetConnectionID())} {
		held := start("DELETE FROM notes")
		p.Card(t)
		killer.run("KILL QUERY " + id)
		mysqlFailed(t, held.Fails(t), 1317)

		running := start("SELECT id FROM orders WHERE SLEEP(30) = 0")
		lab.Until(t, "the query to start", func() bool {
			return p.DB.Value(t, "SELECT state FROM information_schema.processlist WHERE id = "+serverID) == "User sleep"
		})
		killer.run("KILL QUERY " + id)
		mysqlFailed(t, running.Fails(t), 1317)

		killer.run("KILL QUERY " + id)
		assert.Equal(t, "0", c.value("SELECT SLEEP(0.01)"))
	}

	other := mysqlConnect(t, p.URL(lab.ReadOnlyAgent))
	other.fails(1792, "KILL "+serverID)
	_, err := killer.approved(p, fmt.Sprint("KILL ", other.GetConnectionID()))
	require.NoError(t, err)
	lab.Until(t, "the other agent's session to end", func() bool { return other.Ping() != nil })

	killer.send(append([]byte{mysql.COM_PROCESS_KILL}, mysql.Uint32ToBytes(c.GetConnectionID())...))
	assert.Equal(t, "1 \x00", killer.replies()[0][:3])
	assert.Error(t, c.Ping())
}

func TestMySQLExplainAnalyzeOpensNoCursor(t *testing.T) {
	p := mysqlStart(t)
	c := mysqlConnect(t, p.URL(lab.Agent))
	explain := "EXPLAIN ANALYZE"
	if p.DB.MariaDB {
		explain = "EXPLAIN"
	}
	id := c.prepare(explain + " SELECT t.id FROM customers t LEFT JOIN customers u ON u.id = t.id ORDER BY t.id")
	c.send(mysqlExecute(id, 1, ""), mysqlCommand(mysql.COM_STMT_FETCH, string(id)+"\x01\x00\x00\x00"))
	assert.NotEmpty(t, c.replies())
	assert.Equal(t, "5", p.DB.Value(t, "SELECT count(*) FROM customers"), "the server lives")
}
