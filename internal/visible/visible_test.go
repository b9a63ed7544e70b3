package visible

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT 'é 日本 \U0001F600 \uFFFD'\n\tFROM t": "SELECT 'é 日本 \U0001F600 \uFFFD'\n\tFROM t",
		"a\r\nb":               "a\nb",
		"-- note\rDELETE":      "-- note<U+000D>DELETE",
		"\x1b[2J\x00\x7f":      "<U+001B>[2J<U+0000><U+007F>",
		"\u009b\u0085\u2028":   "<U+009B><U+0085><U+2028>",
		"a\u202eb\u2066":       "a<U+202E>b<U+2066>",
		"\u200b\ufeff\u00ad":   "<U+200B><U+FEFF><U+00AD>",
		"WHERE\u00a0id":        "WHERE<U+00A0>id",
		"\u3164\u2800\ufe0f":   "<U+3164><U+2800><U+FE0F>",
		"\U000E0041":           "<U+E0041>",
		"caf\xe9 \xe2\x80 end": "caf<0xE9> <0xE2><0x80> end",
	} {
		assert.Equal(t, want, Text(text))
	}
}

func TestLine(t *testing.T) {
	assert.Equal(t, "SELECT 1 FROM<U+2028>t", Line("  SELECT\t1\r\n  FROM\u2028t\n"))
}

func FuzzText(f *testing.F) {
	f.Add("a\u202e\xff\r\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		shown := Text(text)
		require.True(t, utf8.ValidString(shown))
		require.False(t, strings.ContainsFunc(shown, func(r rune) bool { return !unicode.IsPrint(r) && r != '\n' && r != '\t' }))
		require.Equal(t, shown, Text(shown))
		require.NotContains(t, Line(text), "\n")
	})
}
