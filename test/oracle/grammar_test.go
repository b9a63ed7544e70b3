package oracle

import (
	"embed"
	"encoding/hex"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

//go:embed testdata
var testdata embed.FS

func readData(t *testing.T, name string) string {
	text, err := testdata.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return string(text)
}

// scope says which of a grammar's alternatives are used.
type scope uint8

const (
	anything scope = iota
	readsOnly
)

// grammar maps a rule to its alternatives, each repeated by its weight. The notation is at the top
// of testdata/shared.txt.
type grammar map[string][]string

var (
	alternative = regexp.MustCompile(`^  (! )?(?:(\d+)\* )?(?:(mariadb|mysql): )?(.+)$`)
	reference   = regexp.MustCompile(`\{'?[a-z][a-z_0-9]*\}`)
	byteName    = regexp.MustCompile(`^x[0-9a-f]{2}$`)
)

func parseGrammar(t *testing.T, text, flavour string) map[scope]grammar {
	rules := map[scope]grammar{anything: {}, readsOnly: {}}
	var rule string
	for line := range strings.SplitSeq(text, "\n") {
		parts := alternative.FindStringSubmatch(line)
		switch {
		case line == "" || line[0] == '#':
		case parts == nil:
			rule = line
		case parts[3] == "" || parts[3] == flavour:
			weight, _ := strconv.Atoi(parts[2])
			copies := slices.Repeat(parts[4:], max(1, weight))
			rules[anything][rule] = append(rules[anything][rule], copies...)
			if parts[1] == "" {
				rules[readsOnly][rule] = append(rules[readsOnly][rule], copies...)
			}
		}
	}
	for _, used := range reference.FindAllString(text, -1) {
		if name := strings.Trim(used, "{'}"); byteName.MatchString(name) {
			value, _ := hex.DecodeString(name[1:])
			rules[anything][name], rules[readsOnly][name] = []string{string(value)}, []string{string(value)}
		} else if name != "rule" {
			require.NotEmpty(t, rules[anything][name], "the grammar has no rule %s", used)
		}
	}
	return rules
}
