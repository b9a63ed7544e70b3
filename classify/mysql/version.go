package mysql

import (
	"slices"
	"strings"

	"writegate/classify"
)

// A text is judged as the catalog's server reads its executable comments. Another server may get
// it, though: an address can move, and a balancer can hide several. So a text whose comments depend
// on the server is also judged as every other server would read it, and is refused if one of them
// would do more.

const (
	// oldestMySQL and oldestMariaDB are the oldest servers that are considered. Both run every
	// comment for a version before oldestMySQL.
	oldestMySQL, oldestMariaDB = 50700, 100000
	// NoVersion is the version that no server has. mariadb-dump uses it to speak to the client alone.
	NoVersion = 999999
	// maxReadings keeps time linear in the text.
	maxReadings = 24
)

const dependsOnVersion = "some servers would run an executable comment in this text and others skip it, " +
	"with different effects; write its content out, or remove it"

// commentRules decide which executable comments a server runs.
type commentRules struct {
	Server
	// sixDigits says that a version may have six digits. Otherwise the sixth is part of the content.
	sixDigits bool
}

// families are the three ways to read a version, each with its first and last server. MySQL began
// to take a sixth digit between 8.0 and 8.4.
var families = []struct {
	first commentRules
	last  int
}{
	{commentRules{Server{MariaDB: true, Version: oldestMariaDB}, true}, NoVersion - 1},
	{commentRules{Server{Version: oldestMySQL}, false}, 80399},
	{commentRules{Server{Version: 80000}, true}, NoVersion - 1},
}

var everyBuiltin = Server{}.builtins()

// judge gives the verdict on the parser's text, whichever server gets it.
func (p *parser) judge() *classify.Verdict {
	start := *p
	v := p.text()
	if v.Fault != nil || !p.versioned {
		return v
	}
	// A comment for another server may call that server's built-ins.
	anyServer := *p.c
	anyServer.builtins = everyBuiltin
	readings := 0
	for _, family := range families {
		for rules := family.first; rules.Version <= family.last; readings++ {
			other := start
			other.c, other.comments, other.hypothetical = &anyServer, rules, true
			other.nextVersion = NoVersion
			if readings == maxReadings {
				p.fail(classify.TooComplex, 0, "the text has executable comments for too many versions; send it in parts")
				return p.faulty()
			}
			if !covers(v, start.lexer, other.text(), rules) {
				p.fail(classify.Forbidden, 0, dependsOnVersion)
				return p.faulty()
			}
			rules.Version = other.nextVersion
		}
	}
	return v
}

// skipImpossible passes a statement that starts with a number, which no server runs. That is how an
// older MySQL sees /*!100100 SET ... */.
func (p *parser) skipImpossible() {
	if p.tok.Kind != Number {
		return
	}
	for !p.atEnd() {
		p.advance()
	}
}

// covers reports whether it is safe to act on v if the server reads the text by other rules. start
// is v's lexer at the start of the text. v gains what the other reading adds that is harmless.
func covers(v *classify.Verdict, start lexer, other *classify.Verdict, rules commentRules) bool {
	if other.Fault != nil {
		return false
	}
	v.Missing = v.Missing || other.Missing
	rest := v.Statements
	for _, theirs := range other.Statements {
		// Where v has no statement, it sees only comments.
		ours := &classify.Statement{}
		if len(rest) > 0 && rest[0].Start == theirs.Start && rest[0].End == theirs.End {
			ours, rest = &rest[0], rest[1:]
		}
		if !isPlainRead(&theirs, ours) && !isSameAction(&theirs, ours) {
			return false
		}
		// A card's count and rows are those of one reading.
		if theirs.Is(classify.Counted) && !sameTokens(start, rules, &theirs) {
			return false
		}
		ours.Traits |= theirs.Traits & classify.Settings
		// AutocommitOff spares a statement some care, so it must hold in every reading. The others add care.
		ours.Phrases = (ours.Phrases|theirs.Phrases)&^classify.AutocommitOff | ours.Phrases&theirs.Phrases
	}
	// Each statement is sent alone, so all servers must cut the text in the same places.
	return len(rest) == 0
}

// harmlessTraits need no action from the proxy before a statement runs.
const harmlessTraits = classify.Settings | classify.Diagnostic

func controlsNothing(s *classify.Statement) bool {
	return s.Control == classify.NoControl && s.Access == classify.Unstated
}

// isPlainRead reports whether theirs only reads, and the proxy loses track of nothing if it runs in place of ours.
func isPlainRead(theirs, ours *classify.Statement) bool {
	return theirs.Kind == classify.Read && controlsNothing(theirs) && controlsNothing(ours) &&
		theirs.Traits&^(ours.Traits|harmlessTraits|classify.ExplainsWrite) == 0
}

// isSameAction reports whether theirs does to the same objects what ours does, and is no stricter.
func isSameAction(theirs, ours *classify.Statement) bool {
	return theirs.Kind <= ours.Kind && theirs.Verb == ours.Verb && slices.Equal(theirs.Tables, ours.Tables) &&
		theirs.Traits&^(ours.Traits|harmlessTraits) == 0 && (theirs.Traits^ours.Traits)&classify.Chain == 0 &&
		theirs.Control == ours.Control && theirs.Access == ours.Access && theirs.Guarded == ours.Guarded &&
		theirs.Name == ours.Name && theirs.Body == ours.Body && theirs.Target == ours.Target
}

// sameTokens reports whether a statement has the same tokens by the lexer's rules and by others.
func sameTokens(ours lexer, rules commentRules, s *classify.Statement) bool {
	text := ours.sql[s.Start:s.End]
	if !strings.Contains(text, "/*") {
		return true
	}
	ours.sql = text
	theirs := ours
	theirs.comments, theirs.hypothetical = rules, true
	for {
		token := ours.next()
		if token != theirs.next() {
			return false
		}
		if token.Kind == end {
			return ours.fault == nil && theirs.fault == nil
		}
	}
}
