package classify_test

import (
	"iter"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/mysql"
	"writegate/classify/postgres"
)

func mysqlTokens(sql string) iter.Seq[classify.Token] {
	return mysql.New(&mysql.Catalog{Server: mysql.Server{Version: 90000}}, classify.Vouched{}).Tokens(sql, classify.Env{Charset: "utf8mb4"})
}

func TestTokenKinds(t *testing.T) {
	spell := func(sql string, tokens func(string) iter.Seq[classify.Token]) string {
		names := strings.Fields("unreadable word name string dollar number placeholder variable symbol comment executable hint")
		var found []string
		for token := range tokens(sql) {
			found = append(found, names[token.Kind]+token.Word)
		}
		return strings.Join(found, " ")
	}
	require.Equal(t, "wordSELECT comment name string dollar number placeholder symbol:: comment unreadable",
		spell("select /* /* */ */ \"a\" E'\\'' $a$'$a$ 1.5 $2 :: -- '\n'open", postgres.Tokens))
	require.Equal(t, "wordSELECT hint comment executable number executable executable name string placeholder variable comment unreadable",
		spell("select /*+ h */ /* c */ /*!50000 1 */ /*!99999 2 */ `a` '\\'' ? @v # '\n'open", mysqlTokens))
}

func TestOnlySpaceLiesBetweenTokens(t *testing.T) {
	pieces := []string{"/*", "*/", "/*!", "/*+", "--", "#", "\n", " ", "'", `"`, "`", `\`, "$", "$$", "a", "1", ".", "@", "+", ":", "=", "é", "\xff"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		sql := ""
		for range random.IntN(10) {
			sql += pieces[random.IntN(len(pieces))]
		}
		for _, tokens := range []iter.Seq[classify.Token]{postgres.Tokens(sql), mysqlTokens(sql)} {
			end := 0
			for token := range tokens {
				require.Empty(t, strings.TrimSpace(sql[end:token.Start]), "%q", sql)
				end = token.End
			}
			require.Empty(t, strings.TrimSpace(sql[end:]), "%q", sql)
		}
	}
}
