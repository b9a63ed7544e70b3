package classify_test

import (
	"maps"
	"regexp"
	"slices"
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
	}
	for dialect, texts := range map[classify.Dialect][]string{
		classify.Postgres: {
			"SET app.jwt_secret = 'hush'", `SET LOCAL "app.api_key" TO 'hush'`, "SET app.tenant = 'a'",
			"SELECT set_config('app.jwt_secret', 'hush', false), set_config('app.tenant', 'a', false)",
			"DO $$ BEGIN INSERT INTO u (a, token) VALUES ('a', 'hush'); END $$",
			"SELECT 1 FROM u WHERE password IS NOT DISTINCT FROM 'hush'",
			"PREPARE p AS SELECT crypt($1, 'a'); EXECUTE p('hush')",
		},
		classify.MySQL: {
			"SET @db_password = 'hush', @a = 'a'", "INSERT INTO u SET `password` = 'hush', a = 'a'",
			"INSERT u (a, pass) VALUE ('a', 'hush') ON DUPLICATE KEY UPDATE a = 'a', pass = 'hush'",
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
