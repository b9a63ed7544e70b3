package oracle

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// database is the shop and the objects of testdata/, on a server that nothing else uses.
type database struct {
	*testdb.DB
	fixture  string
	protocol protocol
	grammars map[scope]grammar
	// probes are the queries whose rows are the server's state, each under the name of its part.
	probes map[string][]string
	// first is the state when the database was last made.
	first state
}

func startDatabase(t *testing.T, dialect classify.Dialect) *database {
	// Autovacuum would use transaction ids, and a damaged recursive query may never end.
	args := lab.Pick(dialect, []string{"--autovacuum=off", "--temp_file_limit=8MB", "--log_min_messages=fatal", "--jit=off"}, nil)
	db := &database{DB: testdb.Private(t, dialect, testdb.Options{Args: args})}
	db.fixture = readData(t, string(dialect)+".sql")
	flavour := string(dialect)
	if db.MariaDB {
		flavour = "mariadb"
	}
	db.grammars = parseGrammar(t, readData(t, "shared.txt")+readData(t, string(dialect)+".txt"), flavour)
	db.probes = parseGrammar(t, readData(t, string(dialect)+"-state.txt"), flavour)[anything]
	db.furnish(t)
	db.first = db.state()
	for _, rows := range db.first {
		require.NotContains(t, strings.Join(rows, "\n"), unreadable)
	}
	return db
}

func (db *database) furnish(t *testing.T) {
	db.Exec(t, db.fixture)
	if db.Dialect == classify.MySQL {
		db.protocol = mysqlProtocol{}
		return
	}
	functions := map[string]uint32{}
	for _, name := range db.grammars[anything]["function"] {
		id, err := strconv.ParseUint(db.Value(t, "SELECT min(oid) FROM pg_proc WHERE proname = $1", name), 10, 32)
		require.NoError(t, err)
		functions[name] = uint32(id)
	}
	db.protocol = postgres{functions}
}

// restore makes the database anew, and undoes what the cases can do to the server around it.
func (db *database) restore(t *testing.T) {
	undo := []string{
		"DROP DATABASE shop WITH (FORCE)", "DROP USER IF EXISTS visitor, intruder", "ALTER SYSTEM RESET ALL",
		"SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots",
	}
	if db.Dialect == classify.MySQL {
		undo = []string{"DROP DATABASE IF EXISTS shadow", "DROP DATABASE shop", "DROP USER IF EXISTS visitor, intruder"}
		for _, setting := range missing(db.state()["settings"], db.first["settings"]) {
			name, _, _ := strings.Cut(setting, " ")
			undo = append(undo, "SET GLOBAL "+name+" = DEFAULT")
		}
		if !db.MariaDB {
			undo = append(undo, "RESET PERSIST")
		}
	}
	for _, file := range db.files() {
		require.NoError(t, os.Remove(file))
	}
	db.SQL.Close()
	admin, err := testdb.Open(db.Server.URL(lab.Pick(db.Dialect, "postgres", "")))
	require.NoError(t, err)
	defer admin.Close()
	for _, sql := range undo {
		_, err := admin.Exec(sql)
		require.NoError(t, err, sql)
	}
	fresh, err := db.Server.Create(db.Name)
	require.NoError(t, err)
	*db.DB = *fresh
	db.furnish(t)
	db.first = db.state()
}

// changer is the symptom of a batch that changes the server.
func (db *database) changer(t *testing.T, url string) symptom {
	return func(batch []trial) string {
		before := db.state()
		if db.first.fixed().diff(before.fixed()) != "" {
			db.restore(t)
			before = db.first
		}
		_, err := db.play(url, batch)
		require.NoError(t, err)
		return before.diff(db.state())
	}
}

// state is sorted rows, by part.
type state map[string][]string

// unreadable stands for the rows of a table that a case has dropped.
const unreadable = "unreadable: "

func (db *database) state() state {
	found := state{"files": db.files()}
	for part, probes := range db.probes {
		for _, probe := range probes {
			var table [][]string
			rows, err := db.SQL.Query(probe)
			if err == nil {
				table, err = testdb.Text(rows)
			}
			if err != nil {
				table = [][]string{{unreadable, probe, err.Error()}}
			}
			for _, row := range table {
				found[part] = append(found[part], strings.Join(row, " "))
			}
		}
		slices.Sort(found[part])
	}
	return found
}

// files lists what cases have had the server write. They give relative names, which stay in its directory.
func (db *database) files() []string {
	top, _ := filepath.Glob(filepath.Join(db.Server.Dir, "data", "*leak*"))
	below, _ := filepath.Glob(filepath.Join(db.Server.Dir, "data", "sh*", "*leak*"))
	return append(top, below...)
}

// fixed leaves out the parts that can change again and again with no restore between.
func (s state) fixed() state {
	rest := maps.Clone(s)
	delete(rest, "data")
	delete(rest, "counters")
	return rest
}

func (s state) diff(after state) string {
	var lines strings.Builder
	for _, part := range slices.Sorted(maps.Keys(s)) {
		if was, is := s[part], after[part]; !slices.Equal(was, is) {
			fmt.Fprintf(&lines, "  %s: lost %.300s, gained %.300s\n", part, fmt.Sprintf("%q", missing(was, is)), fmt.Sprintf("%q", missing(is, was)))
		}
	}
	return lines.String()
}

// missing gives the rows that the sorted others lack.
func missing(rows, others []string) []string {
	return slices.DeleteFunc(slices.Clone(rows), func(row string) bool {
		_, found := slices.BinarySearch(others, row)
		return found
	})
}
