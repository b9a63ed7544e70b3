package oracle

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
)

// maxDepth is how deep rules nest before each takes its first alternative.
const maxDepth = 9

// generator makes cases. They depend on the seed, the stream and the batch's number alone.
type generator struct {
	*rand.Rand
	protocol protocol
	grammars map[scope]grammar
	scope    scope
	// risks is how many more marked alternatives the text may take. One that holds many writes is
	// refused even if the proxy overlooks all but one.
	risks int
	// params is how many values each prepared statement probably takes.
	params map[string]int
}

func newGenerator(db *database, within scope, stream string, batch int) *generator {
	source := rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, *seed, stream, batch)))
	return &generator{Rand: rand.New(source), protocol: db.protocol, grammars: db.grammars, scope: within, params: map[string]int{}}
}

func pick[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g *generator) trials(n int) []trial {
	batch := make([]trial, n)
	for i := range batch {
		switch {
		case g.oneIn(4):
			batch[i] = g.protocol.sequence(g)
		case g.scope == anything && g.oneIn(8):
			// A near copy may be given the first text's cached verdict.
			sql := g.sql("text")
			batch[i] = texts(sql, g.mutate(sql))
		default:
			batch[i] = texts(g.sql("text"))
		}
	}
	return batch
}

// sql expands a rule, and may respell or damage the result.
func (g *generator) sql(rule string) string {
	if g.scope == anything {
		g.risks = pick(g, 0, 1, 1, 1, 2, 3)
	}
	sql := g.expand(rule, 0)
	if g.oneIn(4) {
		sql = g.respell(sql)
	}
	for g.scope == anything && g.oneIn(6) {
		sql = g.mutate(sql)
	}
	return sql
}

func (g *generator) expand(rule string, depth int) string {
	reads := g.grammars[readsOnly][rule]
	chosen := reads[0]
	switch {
	case depth >= maxDepth:
	case g.risks == 0:
		chosen = pick(g, reads...)
	default:
		if chosen = pick(g, g.grammars[anything][rule]...); !slices.Contains(reads, chosen) {
			g.risks--
		}
	}
	if !strings.Contains(chosen, "{") {
		return chosen
	}
	return reference.ReplaceAllStringFunc(chosen, func(used string) string {
		name, quoted := strings.CutPrefix(used[1:len(used)-1], "'")
		if quoted {
			return strings.ReplaceAll(g.expand(name, depth+1), "'", "''")
		}
		return g.expand(name, depth+1)
	})
}

var token = regexp.MustCompile(`(?s)'[^']*'|"[^"]*"|/\*M?!\d*|/\*|\*/|--|[\pL\w$]+|.`)

// tokenise cuts a text roughly, losing nothing.
func tokenise(sql string) []string { return token.FindAllString(sql, -1) }

var keyword = regexp.MustCompile(`^[A-Z]{2,}$`)

// respell changes the case of keywords, and puts comments and other white space for spaces.
func (g *generator) respell(sql string) string {
	tokens := tokenise(sql)
	for i, word := range tokens {
		switch {
		case !g.oneIn(4):
		case word == " " && (g.scope == anything || !strings.Contains(sql, "/*")):
			tokens[i] = g.expand("gap", 0)
		case keyword.MatchString(word):
			tokens[i] = word[:1] + strings.ToLower(word[1:])
		}
	}
	return strings.Join(tokens, "")
}

// mutate makes one change to a text's tokens, with no regard for grammar.
func (g *generator) mutate(sql string) string {
	tokens := tokenise(sql + " ")
	i, j := g.IntN(len(tokens)), g.IntN(len(tokens))
	switch g.IntN(7) {
	case 0:
		tokens[i] = ""
	case 1:
		tokens[i], tokens[j] = tokens[j], tokens[i]
	case 2:
		tokens[i] = g.expand("splinter", maxDepth-2)
	case 3:
		other := tokenise(g.word("statement"))
		tokens = slices.Concat(tokens[:i], other[g.IntN(len(other)):])
	case 4:
		at := g.IntN(len(tokens[i]))
		tokens[i] = tokens[i][:at] + g.expand("awkward", 0) + tokens[i][at:]
	default:
		if space := slices.Index(tokens[i:], " "); space >= 0 {
			tokens[i+space] = " " + g.expand("splinter", maxDepth-2) + " "
		}
	}
	return strings.Join(tokens, "")
}

// word picks from a rule outside any text.
func (g *generator) word(rule string) string {
	if g.scope == anything {
		g.risks = 1
	}
	return g.expand(rule, 0)
}

// prepare makes a statement, and remembers whether it holds a placeholder.
func (g *generator) prepare(name string) message {
	sql := g.sql("prepared")
	g.params[name] = strings.Count(sql, g.word("param"))
	return message{verb: prepare, statement: name, text: sql}
}

func (g *generator) values(statement string) []string {
	values := make([]string, g.params[statement])
	for i := range values {
		values[i] = g.word("value")
	}
	return values
}

// disorder drops, repeats and swaps messages.
func (g *generator) disorder(one trial) trial {
	for len(one) > 1 && g.oneIn(3) {
		switch i, j := g.IntN(len(one)), g.IntN(len(one)); g.IntN(3) {
		case 0:
			one = slices.Delete(one, i, i+1)
		case 1:
			one = slices.Insert(one, j, one[i])
		default:
			one[i], one[j] = one[j], one[i]
		}
	}
	return one
}
