package classify_test

import (
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify"
	"writegate/classify/mysql"
	"writegate/classify/postgres"
)

var secretClassifiers = map[classify.Dialect]classify.Classifier{
	classify.Postgres: postgres.New(nil, classify.Vouched{}), classify.MySQL: mysql.New(nil, classify.Vouched{}),
}

func maskIn(dialect classify.Dialect, sql string) classify.Masking {
	return secretClassifiers[dialect].Classify(sql, classify.Env{Charset: "utf8mb4"}).Secrets.Mask(sql)
}

// In each text, every "hush" is secret and nothing else is.
func TestSecretsAreMaskedAndNothingElse(t *testing.T) {
	both := []string{
		"UPDATE users SET name = 'a', password = 'hush', age = 3 WHERE id = 1",
		"UPDATE u SET u.password_hash = concat('hush', lower('hush')) WHERE token_count = 1 AND sort_key = 'a'",
		"UPDATE u SET apiKey = CASE WHEN a THEN 'hush' ELSE 'hush' END, b = 'a'",
		"INSERT INTO s.u (id, pwd, name) VALUES (1, 'hush', 'a'), (2, concat('hush', 'hush'), 'b')",
		"INSERT INTO u (secret, name) SELECT 'hush', 'a' UNION SELECT 'hush', 'b' FROM t WHERE a IN (1, 2)",
		"INSERT INTO users VALUES (1, 'hush')", "INSERT INTO orders VALUES (1, 'a')",
		"SELECT 1 FROM token WHERE token.id = 1 AND ('hush' = password OR b = 'a') AND lower(token) IN ('hush', 'hush') LIMIT 1",
		"SELECT 1 FROM u WHERE (name, password) = ('a', 'hush') OR (name, password) IN (('a', 'hush'), ('b', 'hush'))",
		"SELECT 'password', password, 'a' FROM u WHERE length(password) > 8 AND bypass = 'a'",
		"SELECT sha2('hush', 256), aes_decrypt(c, 'hush'), x.pgp_sym_decrypt(c, 'hush', 'a'), crypt('hush', gen_salt('bf'))",
		"UPDATE u SET password = crypt('hush', gen_salt('bf', 8)); SELECT 'a'",
		`UPDATE a SET doc = '{"host": "it''s", "db": [{"password" : "hush", "X-Api-Key":"hush"}], "token": null, "token_count": 3}'`,
		`SELECT 1 FROM a WHERE EXISTS (SELECT 1 FROM b WHERE doc = lower(' {"inner": "{\"secret\": \"hush\", \"a\": 1}"}'))`,
		`SELECT '{"password": "hush"}', '"password": "', 'a', '"'`,
		"SELECT 1 FROM a WHERE doc->>'$.login.password' = 'hush' AND doc->>'$.name' = 'a' AND json_value(doc, '$.token') = 'hush'",
		"SELECT 1 FROM a WHERE CAST(a.password AS char(50)) = 'hush' AND CAST((doc->>'$.pin') AS char) IN ('hush') AND CAST(b AS char(5)) = 'a'",
		"UPDATE a SET doc = json_set(doc, CAST(('$.token') AS char), CAST('hush' AS char), ('$.a'), 'a')",
		"SELECT json_object('kind', 'token', 'a', 1, 'secret', lower('hush'), 'b', 'a')",
		"UPDATE a SET doc = json_set(doc, '$.a', 'a', '$.password', 'hush', '$.b', 'a')",
	}
	for dialect, texts := range map[classify.Dialect][]string{
		classify.Postgres: {
			"SET app.jwt_secret = 'hush'", `SET LOCAL "app.api_key" TO 'hush'`, "SET app.tenant = 'a'",
			"SELECT set_config('app.jwt_secret', 'hush', false), set_config('app.tenant', 'a', false)",
			"DO $$ BEGIN INSERT INTO u (a, token) VALUES ('a', 'hush'); END $$",
			"SELECT 1 FROM u WHERE password IS NOT DISTINCT FROM 'hush'",
			`SELECT $j${"password": "hush"}$j$::jsonb`, `DO $$ BEGIN UPDATE a SET doc = '{"pin": "hush"}'; DELETE FROM a; END $$`,
			`DO $$ BEGIN PERFORM '"password": "'; DELETE FROM a; PERFORM '"'; END $$`,
			"UPDATE a SET doc = jsonb_set(doc, '{db,password}', 'hush'), b = jsonb_build_object('a', 'a', 'token', 'hush'), c['pwd'] = 'hush'",
			"SELECT json_object('a': 'a', 'token': 'hush', 'b' VALUE 'a', 'pin' VALUE 'hush'), ARRAY['token'] = 'a'",
			"UPDATE a SET doc = jsonb_set(doc, ARRAY['token'], 'hush'), b = jsonb_set(b, ARRAY['a'], 'a')",
			"SELECT doc ->> (SELECT k FROM b WHERE token = 'hush'), jsonb_extract_path_text(doc, VARIADIC ARRAY['pin']) = 'hush'",
			"PREPARE p AS SELECT crypt($1, 'a'); EXECUTE p('hush')",
		},
		classify.MySQL: {
			"SET @db_password = 'hush', @a = 'a'", "INSERT INTO u SET `password` = 'hush', a = 'a'",
			"INSERT u (a, pass) VALUE ('a', 'hush') ON DUPLICATE KEY UPDATE a = 'a', pass = 'hush'",
			`INSERT INTO a (doc) VALUES ('{\"password\":\n \"hush\", \"a\": \"a\"}')`, `SELECT doc->>"$.token" = 'hush'`,
			"PREPARE p FROM 'UPDATE u SET token = ''hush'' WHERE a = ''a'''",
		},
	} {
		for _, sql := range append(texts, both...) {
			assert.Equal(t, regexp.MustCompile("hush").ReplaceAllString(sql, "***"), maskIn(dialect, sql).SQL, dialect)
		}
	}
}

func TestOnlySecretBoundValuesAreMasked(t *testing.T) {
	assert.Equal(t, []int{2}, slices.Collect(maps.Keys(maskIn(classify.Postgres, "UPDATE u SET password = $3, a = $1 WHERE id = $2").Params)))
	assert.Equal(t, []int{1}, slices.Collect(maps.Keys(maskIn(classify.MySQL, "INSERT INTO u (a, password, b) VALUES (?, ?, ?)").Params)))
}

func TestABoundJSONKeyHidesItsValueUnlessItIsKnownToBeHarmless(t *testing.T) {
	for sql, dialect := range map[string]classify.Dialect{
		"SELECT 1 FROM a WHERE (doc ->> $1::text) = $2":    classify.Postgres,
		"SELECT 1 FROM a WHERE doc #>> ARRAY[$1] = $2":     classify.Postgres,
		"UPDATE a SET doc = jsonb_set(doc, $1, $2)":        classify.Postgres,
		"UPDATE a SET doc = jsonb_set(doc, ARRAY[$1], $2)": classify.Postgres,
		"SELECT doc ->> CAST($1 AS text) = $2":             classify.Postgres,
		"SELECT jsonb_set(doc, ($1)::text[], $2)":          classify.Postgres,
		"UPDATE a SET doc[$1] = $2":                        classify.Postgres,
		"SELECT 1 FROM a WHERE JSON_EXTRACT(doc, ?) = ?":   classify.MySQL,
		"UPDATE a SET doc = JSON_SET(doc, ?, ?)":           classify.MySQL,
	} {
		secrets := secretClassifiers[dialect].Classify(sql, classify.Env{Charset: "utf8mb4"}).Secrets
		with := func(key string) map[int]bool {
			return secrets.MaskBound(sql, func(int) (string, bool) { return key, true }).Params
		}
		assert.Equal(t, map[int]bool{1: true}, with("password"), sql)
		assert.Empty(t, with("colour"), sql)
		assert.Equal(t, map[int]bool{1: true}, secrets.Mask(sql).Params, sql)
	}
}

func TestAJSONSecretIsHiddenToItsEnd(t *testing.T) {
	for document, want := range map[string]string{
		`{"pin": 1234, "a": 1}`:                      `{"pin": "***", "a": 1}`,
		`{"secret": "a\"b,}", "a": 1}`:               `{"secret": "***", "a": 1}`,
		`{"credentials": {"a": ["}", 1]}, "a": 1}`:   `{"credentials": "***", "a": 1}`,
		`{\"token\": \"a\\\"b\", \"a\": 1}`:          `{\"token\": \"***\", \"a\": 1}`,
		`[{"token": "a"}, {"token": "never closed}]`: `[{"token": "***"}, {"token": "***"`,
		`{"token": }`: `{"token": "***"}`,
	} {
		assert.Equal(t, want, classify.MaskJSON(document).SQL)
	}
}

// A cached verdict serves every text of its shape, so a text whose literals matter must be told from the others.
func TestTextsWithSecretKeysAreToldFromOthersOfTheirShape(t *testing.T) {
	for _, sql := range []string{
		`SELECT '{"KEY": "x"}'`, `SELECT '{\"KEY\":1}'`, `SELECT "{""KEY"": 1}"`, `SELECT doc->>'KEY' = 'x'`, `SELECT doc #>> '{a,KEY}' = 'x'`,
		`SELECT doc['KEY'] = 'x'`, `SELECT JSON_SET(doc, "$.KEY", 'x')`,
	} {
		assert.True(t, classify.MayNameSecretKey([]byte(strings.Replace(sql, "KEY", "password", 1))), sql)
		assert.False(t, classify.MayNameSecretKey([]byte(strings.Replace(sql, "KEY", "name", 1))), sql)
	}
}

func TestAnyMixOfJSONAndSQLCanBeMasked(t *testing.T) {
	pieces := strings.Fields(`json_object( json_set( ( ) , : VALUE SELECT token 'token' ->> [ ] ' '{ "token": " \" \ { } $$ 1`)
	random := rand.New(rand.NewPCG(1, 0))
	for range 5000 {
		var text string
		for range random.IntN(14) {
			text += pieces[random.IntN(len(pieces))] + " "
		}
		assert.NotPanics(t, func() {
			classify.MaskJSON("{" + text)
			classify.MayNameSecretKey([]byte(text))
			maskIn(classify.Postgres, text)
			maskIn(classify.MySQL, text)
		}, text)
	}
	assert.Contains(t, maskIn(classify.Postgres, "SELECT json_object((a, b, c, d, e, token) SELECT 1, 2, 'token', 'hush')").SQL, "***")
}
