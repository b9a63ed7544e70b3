package postgres_test

import (
	"slices"
	"strings"
	"testing"

	pgquery "github.com/pganalyze/pg_query_go/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"

	"writegate/classify"
	"writegate/classify/postgres"
	"writegate/internal/testdb"
)

func unlisted[T any](list map[string]T, names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { _, listed := list[name]; return listed })
}

func TestFunctionListMatchesServer(t *testing.T) {
	db, list := testdb.New(t, classify.Postgres), postgres.List("functions")
	names := db.Column(t, `SELECT proname::text FROM pg_proc WHERE oid < 16384
		UNION SELECT typname FROM pg_type WHERE oid < 16384 AND typrelid = 0 AND typname NOT LIKE '\_%'`)
	require.Greater(t, len(names), 2000)
	assert.Empty(t, unlisted(list, names), "add these to data/functions.txt")

	for _, name := range db.Column(t, "SELECT DISTINCT proname::text FROM pg_proc WHERE oid < 16384 AND provolatile = 'v'") {
		assert.NotEqual(t, postgres.Entry{Kind: classify.Read}, list[name], "%s is volatile, so it needs a decision", name)
	}
	// The classifier does not look at the functions behind built-in operators, casts, aggregates and types.
	for _, name := range db.Column(t, `SELECT DISTINCT proname::text FROM pg_proc WHERE oid < 16384 AND oid IN (
		SELECT oprcode FROM pg_operator UNION SELECT castfunc FROM pg_cast
		UNION SELECT unnest(ARRAY[aggtransfn, aggfinalfn, aggcombinefn]) FROM pg_aggregate
		UNION SELECT unnest(ARRAY[typinput, typoutput, typreceive, typsend]) FROM pg_type)`) {
		assert.Equal(t, classify.Read, list[name].Kind, name)
	}
}

func TestOperatorListMatchesServer(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	assert.Empty(t, unlisted(postgres.BuiltinOperators, db.Column(t, "SELECT DISTINCT oprname::text FROM pg_operator WHERE oid < 16384")))
}

func TestRelationListMatchesServer(t *testing.T) {
	db, list := testdb.New(t, classify.Postgres), postgres.List("relations")
	const system = " FROM pg_class WHERE oid < 16384 AND relkind IN ('r', 'v')"
	assert.Empty(t, unlisted(list, db.Column(t, "SELECT relname::text"+system)), "add these to data/relations.txt")

	// A view that is listed as a read calls only functions that are.
	functions := postgres.List("functions")
	for _, row := range db.Column(t, `SELECT DISTINCT relname || ' ' || (regexp_matches(pg_get_viewdef(oid), '(\w+)\(', 'g'))[1]`+system) {
		if view, function, _ := strings.Cut(row, " "); list[view].Kind == classify.Read {
			assert.Equal(t, classify.Read, functions[function].Kind, row)
		}
	}
}

func TestSettingListMatchesServer(t *testing.T) {
	db, list := testdb.New(t, classify.Postgres), postgres.List("settings")
	assert.Empty(t, unlisted(list, db.Column(t, "SELECT name FROM pg_settings WHERE context = 'user' AND category LIKE 'Query Tuning%'")))
	// The language of messages is reserved for superusers only because it is also the log's.
	for _, name := range db.Column(t, "SELECT lower(name) FROM pg_settings WHERE context <> 'user' AND name <> 'lc_messages'") {
		entry, listed := list[name]
		assert.False(t, listed && entry.Kind == classify.Read, "%s is not every user's to set", name)
	}
	assert.Subset(t, db.Column(t, "SELECT name FROM pg_settings"), postgres.SecretSettings())
}

func TestExtensionListMatchesServer(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	db.Exec(t, createExtensions)
	installed := db.Column(t, "SELECT extname::text FROM pg_extension")
	const members = ` FROM pg_proc p JOIN pg_depend d ON (d.classid, d.objid, d.deptype) = ('pg_proc'::regclass, p.oid, 'e')
		JOIN pg_extension e ON e.oid = d.refobjid`
	functions, list := db.Column(t, "SELECT extname || '.' || proname"+members), postgres.List("extensions")
	for name := range list {
		extension, function, _ := strings.Cut(name, ".")
		// Newer versions have more functions in pg_buffercache.
		if slices.Contains(installed, extension) && function != "*" && (extension != "pg_buffercache" || majorOf(t, db) >= 18) {
			assert.Contains(t, functions, name)
		}
	}

	// No extension turns a built-in name, or any operator, into a write.
	classifier := classifierOf(t, db)
	probes := db.Column(t, `SELECT format('SELECT %I(%s)', proname, array_to_string(array_fill('NULL'::text, ARRAY[pronargs]), ','))`+members+`
		WHERE extname NOT IN ('adminpack', 'plpgsql') AND proname IN (SELECT proname FROM pg_proc WHERE oid < 16384)
		UNION SELECT format('SELECT %s %s NULL', CASE WHEN oprleft <> 0 THEN 'NULL' END, oprname) FROM pg_operator WHERE oprname <> '!!!'`)
	require.Greater(t, len(probes), 100)
	for _, sql := range probes {
		v := classifier.Classify(sql, env)
		assert.Equal(t, classify.Read, v.Kind, "%s %s", sql, v.Reason)
	}
}

func TestNodeListMatchesParser(t *testing.T) {
	for name := range postgres.List("nodes") {
		assert.NotNil(t, pgquery.File_pg_query_proto.Messages().ByName(protoreflect.Name(name)), name)
	}
}

// A word that the parser reserves in any way is reserved on the server too, or is quoted for it.
func TestKeywordsMatchServer(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	major, reserved := majorOf(t, db), db.Column(t, "SELECT word FROM pg_get_keywords() WHERE catcode <> 'U'")
	tokens := pgquery.Token(0).Descriptor().Values()
	for i := range tokens.Len() {
		word := strings.ToLower(strings.TrimSuffix(string(tokens.Get(i).Name()), "_P"))
		scan, err := pgquery.Scan(word)
		require.NoError(t, err)
		if scan.Tokens[0].KeywordKind > pgquery.KeywordKind_UNRESERVED_KEYWORD && (word != "json" || major != 16) {
			assert.Equal(t, postgres.KeywordSince[word] <= major, slices.Contains(reserved, word), word)
		}
	}
}

func TestEncodingsMatchServer(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	for name, charset := range postgres.Encodings {
		if charset == nil {
			continue
		}
		assert.Equal(t, "1", db.Value(t, "SELECT pg_encoding_max_length(pg_char_to_encoding($1))", name), name)
		// These bytes are characters in every one of them.
		sample := []byte{0xe1, 0xe4, 0xe9}
		decoded, err := charset.NewDecoder().Bytes(sample)
		require.NoError(t, err)
		assert.Equal(t, db.Value(t, "SELECT convert_from($1, $2)", sample, name), string(decoded), name)
	}
}
