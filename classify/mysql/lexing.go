package mysql

import (
	"strings"

	"writegate/classify"
)

// lexing is the state in which the server reads a statement.
type lexing struct {
	mode                        classify.Mode
	charset                     *charset
	database                    string
	modeUnknown, charsetUnknown bool
}

func (p *parser) lexing() lexing {
	return lexing{p.mode, p.charset, p.database, p.modeUnknown, p.charsetUnknown}
}

func (p *parser) enter(state lexing) {
	if state != p.lexing() {
		p.preparedUnknown, p.prepared = true, nil
	}
	p.mode, p.charset, p.database = state.mode, state.charset, state.database
	p.modeUnknown, p.charsetUnknown = state.modeUnknown, state.charsetUnknown
}

// dependsOnMode reports whether some sql_mode gives a token another end or another meaning.
func (p *parser) dependsOnMode(t Token) bool {
	text := strings.TrimPrefix(p.sql[t.Start:t.End], "@")
	switch {
	case strings.HasPrefix(text, `"`):
		return true
	case strings.HasPrefix(text, "'"):
		return strings.Contains(strings.ReplaceAll(text, `\\`, ""), `\'`)
	}
	// Under ORACLE, name.NEXTVAL advances a sequence.
	return p.prev.Word == "." && strings.EqualFold(p.content(t), "nextval")
}

// checkUnsettled refuses a statement that could be read in more than one way, in a state not known.
func (p *parser) checkUnsettled() {
	const advice = "; send it as a request of its own"
	switch {
	case p.modeMatters:
		p.refuse(classify.Forbidden, "an earlier statement may change sql_mode, and with it how the quotes in a later one are read"+advice)
	case p.charsetUnknown && !isASCII(p.sql[p.out.Start:p.out.End]):
		p.refuse(classify.Forbidden, "an earlier statement may change the character set, and a later one is not ASCII"+advice)
	}
}
