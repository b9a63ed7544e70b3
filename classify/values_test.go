package classify_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify"
	"writegate/classify/postgres"
)

func TestValuesHaveTypesAndMayNameObjects(t *testing.T) {
	for sql, want := range map[string]string{
		"UPDATE t SET a = 'x', b = -1.5, c = NULL, d = true, e = X'00' WHERE f IS NOT NULL AND g = $2": "string number null boolean binary $2",
		"SELECT setval('s', 1, false)":                                   "string! number boolean",
		`SELECT pg_catalog."setval"(/* x */ $$s$$, 1)`:                   "string! number",
		"SELECT setval(('a' || lower('B')), 1)":                          "string! string! number",
		"SELECT setval(16384, 1)":                                        "number! number",
		"SELECT setval($1, $2)":                                          "$1! $2",
		"SELECT setval(pg_get_serial_sequence('t', 'id'), 1)":            "string! string! number",
		"SELECT setval(oid, 1) FROM pg_class WHERE relname = 's'":        "number! string!",
		"INSERT INTO t VALUES (1, nextval('s'), 'x')":                    "number string! string",
		"DELETE FROM t WHERE a = 1 AND tableoid = 'p'::regclass":         "number string!",
		"DELETE FROM t WHERE tableoid = CAST('p' AS regclass) AND a = 1": "string! number",
		"DELETE FROM t WHERE tableoid = regclass 'p' AND a = 1":          "string! number",
	} {
		var got []string
		for _, value := range classify.Values(classify.Postgres, sql, postgres.Tokens(sql)) {
			word := cmp.Or(value.Type, fmt.Sprint("$", value.Param))
			if value.NamesObject {
				word += "!"
			}
			got = append(got, word)
		}
		assert.Equal(t, want, strings.Join(got, " "), sql)
	}
}
