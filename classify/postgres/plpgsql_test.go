package postgres_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/postgres"
	"writegate/internal/testdb"
)

func TestDeepBodiesAreUnknown(t *testing.T) {
	nest := func(open, inner, end string, n int) string {
		return "BEGIN " + strings.Repeat(open, n) + inner + strings.Repeat(end, n) + " END"
	}
	for name, c := range map[string]struct {
		body string
		want classify.Kind
	}{
		"a hundred blocks": {nest("BEGIN ", "RETURN 1;", "END;", 100), classify.Read},
		"blocks":           {nest("BEGIN ", "RETURN 1;", "END;", 20_000), classify.Unknown},
		"conditions":       {nest("IF a THEN ", "RETURN 1;", "END IF;", 5000), classify.Unknown},
		"brackets":         {"BEGIN RETURN " + strings.Repeat("(", 50_000) + "1" + strings.Repeat(")", 50_000) + "; END", classify.Unknown},
		"operators":        {"BEGIN RETURN 1" + strings.Repeat("+1", 100_000) + "; END", classify.Unknown},
		"length":           {nest("NULL;", "", "", 100_000), classify.Unknown},
	} {
		catalog := &postgres.Catalog{Functions: []postgres.Function{{OID: 20000, Schema: "public", Name: "f", Language: "plpgsql", Body: c.body}}}
		v := postgres.New(catalog, classify.Vouched{}).Classify("SELECT f()", env)
		assert.Equal(t, c.want, v.Kind, "%s: %s", name, v.Reason)
		assert.Nil(t, v.Fault, name)
	}
}

func TestSchemasThatTheAccountCannotUse(t *testing.T) {
	db := testdb.Private(t, classify.Postgres, testdb.Options{})
	db.Exec(t, `CREATE ROLE narrow LOGIN NOINHERIT PASSWORD 'narrow'; CREATE ROLE wide;
		CREATE SCHEMA other; GRANT USAGE ON SCHEMA other TO wide;
		CREATE FUNCTION other.round(text) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN public.add_note($1); END';
		CREATE VIEW rounded AS SELECT other.round('a');
		CREATE FUNCTION as_caller() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN round(1.5); END';
		CREATE FUNCTION as_owner() RETURNS int LANGUAGE plpgsql SECURITY DEFINER AS 'BEGIN RETURN as_caller(); END'`)
	address, err := url.Parse(db.URL)
	require.NoError(t, err)
	address.User = url.UserPassword("narrow", "narrow")
	narrow := &testdb.DB{URL: address.String()}

	classifier := classifierOf(t, narrow)
	for sql, want := range map[string]classify.Kind{
		"SELECT round(1.5)": classify.Read, "SELECT as_caller()": classify.Read,
		"SELECT as_caller(), as_owner()": classify.Unknown, "TABLE rounded": classify.Unknown, "SELECT other.round('a')": classify.Unknown,
	} {
		assert.Equal(t, want, classifier.Classify(sql, env).Kind, sql)
	}

	db.Exec(t, "GRANT wide TO narrow")
	assert.Equal(t, classify.Unknown, classifierOf(t, narrow).Classify("SELECT round(1.5)", env).Kind, "SET ROLE could reach it")
}

func TestHypotheticalIndexes(t *testing.T) {
	member := func(oid uint32, name string, args ...uint32) postgres.Function {
		return postgres.Function{OID: oid, Schema: "public", Name: name, Language: "c", Extension: "hypopg", Volatile: true, ArgTypes: args}
	}
	classifier := postgres.New(&postgres.Catalog{Functions: []postgres.Function{
		member(20000, "hypopg_create_index", 25), member(20001, "hypopg_reset"),
	}}, classify.Vouched{})
	for sql, want := range map[string]classify.Kind{
		"SELECT hypopg_reset()": classify.Read,
		"SELECT * FROM hypopg_create_index('CREATE INDEX ON orders (lower(status) DESC) WITH (fillfactor = 50) WHERE id > 1')": classify.Read,
		"SELECT hypopg_create_index('CREATE INDEX ON orders (lo_create(1))')":                                                  classify.Unknown,
		"SELECT hypopg_create_index(body) FROM notes":                                                                          classify.Unknown,
	} {
		v := classifier.Classify(sql, env)
		assert.Equal(t, want, v.Kind, "%s %s", sql, v.Reason)
	}
}
