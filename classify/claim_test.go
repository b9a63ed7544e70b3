package classify

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestClaim(t *testing.T) {
	type said struct {
		speaker string
		tokens  *int64
	}
	for sql, want := range map[string]said{
		"SELECT 1 /*speaker='analyst',tokens='420'*/;\n":              {"analyst", new(int64(420))},
		"/* tokens = '0', route='%2Fa', speaker='a%2Cb' */ SELECT 1":  {"a,b", new(int64(0))},
		`SELECT 1 /*speaker='o\'neil+%C3%A9'*/ /* other */`:           {"o'neil+é", nil},
		"/*speaker='first'*/ SELECT 1 /*speaker='last'*/":             {"last", nil},
		"SELECT 1 /*speaker='a',tokens='-1'*/":                        {"a", nil},
		"SELECT 1 /*speaker='%zz',tokens='7'*/":                       {"", new(int64(7))},
		"SELECT 1 /*speaker='%ff',tokens='99999999999999999999999'*/": {},
		"SELECT 1 /*speaker='" + strings.Repeat("a", 200) + "'*/":     {},
		"SELECT 1 /*loudspeaker='a',tokens=5*/":                       {},
		"SELECT $$/*speaker='a'*/$$":                                  {},
		"SELECT 1 /*speaker='a%":                                      {},
	} {
		var claim Claim
		claim.Read([]byte(sql))
		got := said{speaker: string(claim.Speaker())}
		if tokens, ok := claim.Tokens(); ok {
			got.tokens = &tokens
		}
		assert.Equal(t, want, got, sql)
	}
}

func TestClaimAllocatesNothing(t *testing.T) {
	sql := []byte("SELECT 1 /*speaker='analyst',tokens='420'*/")
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		var claim Claim
		claim.Read(sql)
	}))
}
