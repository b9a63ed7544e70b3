package impact

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// maxNames bounds the names of a statement that are looked up, with those of the views it reads.
const maxNames = 2000

// mentions is a set of lower-case words. A call is there as "name()" too, or as "name(" if it has
// arguments, and a string such as 'today' as "'now'".
type mentions map[string]bool

func mentionsOf(c code) mentions {
	m := mentions{}
	for i, t := range c {
		name := strings.ToLower(t.name)
		switch {
		case t.isName():
			m[name] = true
			if c.from(i+1).starts("(", ")") {
				m[name+"()"] = true
			} else if c.at(i + 1).is("(") {
				m[name+"("] = true
			}
		case t.kind == variable:
			m["@"] = true
		case t.is(":="):
			m[":="] = true
		case t.kind == literal:
			m.addString(t.text)
		}
	}
	return m
}

// relativeTime finds the words that make a string, quoted or not, a time relative to the present.
var relativeTime = regexp.MustCompile(`(?i)^(?:e?'|\$\w*\$)?[\s\d:.[({,"]*(?:now|today|tomorrow|yesterday)\b`)

func (m mentions) addString(s string) {
	if relativeTime.MatchString(s[:min(len(s), 64)]) {
		m["'now'"] = true
	}
}

// any gives one of the words that is in the set, without its brackets.
func (m mentions) any(words []string) string {
	for _, word := range words {
		if m[word] {
			return strings.TrimRight(word, "()")
		}
	}
	return ""
}

func (m mentions) calls(function string) bool { return m[function+"("] || m[function+"()"] }

// vocabulary is what a dialect's words mean for a count, spelled as mentions are.
type vocabulary struct {
	// volatile words give another value each time.
	volatile []string
	// clock words read the time, and transactionClock ones the time that the transaction began.
	clock, transactionClock []string
	// effects are reads to the classifier that leave something behind in the session.
	effects              []string
	nameQuote            string
	cascadesFireTriggers bool
	// setsInValues says that a lone VALUES row may call a function that returns many.
	setsInValues bool
}

// definition is a view, a function, or a table's row security policy.
type definition struct {
	name, body string
	function   bool
	// volatile says that its result may differ from call to call, whatever body says.
	volatile   bool
	returnsSet bool
}

// reach is what some SQL depends on, through views and functions too.
type reach struct {
	mentions
	// volatile, clock and effect each name one thing of that sort, or are empty.
	volatile, clock, effect string
	returnsSet              bool
}

// reachOf looks up names only if the code may call something or, with tables set, name a view.
func (p *preview) reachOf(c code, tables bool) (reach, error) {
	r := reach{mentions: mentionsOf(c)}
	bound := p.Request.Parts[p.part].Params
	for _, t := range c {
		if t.kind == placeholder && t.param >= 0 && t.param < len(bound) && bound[t.param] != nil {
			r.addString(*bound[t.param])
		}
	}
	var err error
	if tables || c.has("(") {
		err = p.expand(&r)
	}
	words := p.dialect.vocabulary()
	if r.volatile == "" {
		r.volatile = r.any(words.volatile)
	}
	if r.clock = r.any(words.clock); r.clock == "" && !p.inTransaction() {
		r.clock = r.any(words.transactionClock)
	}
	r.effect = r.any(words.effects)
	return r, err
}

func (p *preview) expand(r *reach) error {
	direct := maps.Clone(r.mentions)
	for size := 0; size < len(r.mentions); {
		size = len(r.mentions)
		names := slices.Sorted(maps.Keys(r.mentions))
		if err := p.define(names); err != nil {
			return err
		}
		for _, name := range names {
			for _, d := range p.defined[name] {
				if d.function && !r.calls(name) {
					continue
				}
				if d.volatile {
					r.volatile = d.name
				}
				r.returnsSet = r.returnsSet || d.returnsSet && direct.calls(name)
				maps.Copy(r.mentions, mentionsOf(collect(p.dialect.tokens(d.body)).code))
			}
		}
	}
	return nil
}

// define looks up those of the mentions that are names and are new.
func (p *preview) define(mentioned []string) error {
	var names []string
	for _, name := range mentioned {
		if _, known := p.defined[name]; !known && name != "" && !strings.ContainsAny(name, "('@:") {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	if len(names) > maxNames {
		return errTooLong
	}
	literals := make([]string, len(names))
	for i, name := range names {
		literals[i] = p.dialect.literal(name)
	}
	found, err := p.dialect.definitions(strings.Join(literals, ", "))
	if err != nil {
		return err
	}
	for _, name := range names {
		p.defined[name] = nil
	}
	for _, d := range found {
		name := strings.ToLower(d.name)
		p.defined[name] = append(p.defined[name], d)
	}
	return nil
}

// evaluable reports whether a read may compute a value of the write. A volatile value is left out
// as well, since the write would store another.
func (p *preview) evaluable(value, with, from code) bool {
	if len(value) == 1 && (value[0].kind == literal || value[0].kind == placeholder) {
		return true
	}
	if len(value) == 0 || len(value) == 1 && value[0].is("default") {
		return false
	}
	r, err := p.reachOf(value, false)
	if err != nil || r.effect != "" || r.volatile != "" {
		return false
	}
	_, _, err = p.vet(compose("% SELECT % %", with, value, clause("FROM", from)))
	return err == nil
}
