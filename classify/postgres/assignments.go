package postgres

// In SET (a, b, c) = source, the parser's output repeats the source for every column. Nested, that
// grows exponentially, and the parser ends the process when its output reaches 1 GB. So each copy
// counts towards maxTokens.

// bytesPerToken is how much of a long token weighs as much as a short one.
const bytesPerToken = 32

// assignments follows the SET clause of one bracket.
type assignments struct {
	// open says that the bracket is inside its SET clause.
	open bool
	// outer is how often the output holds the whole bracket, and copies how often its current token.
	outer, copies int
	// columns counts the bracket's items if it may be the left side of an assignment, and is 0 otherwise.
	columns int
}

func (s *splitter) assignments() *assignments { return &s.groups[s.top().bracket].assignments }

// nested gives the state of a bracket that opens after the token.
func (a *assignments) nested(previous token) assignments {
	inner := assignments{outer: a.copies, copies: a.copies}
	if a.open && (previous.is("set") || previous.text == ",") {
		inner.columns = 1
	}
	return inner
}

func (a *assignments) closed(inner assignments) {
	if inner.columns > 0 {
		a.copies = a.outer * inner.columns
	}
}

func (a *assignments) comma() {
	if a.copies = a.outer; a.columns > 0 {
		a.columns++
	}
}

func (a *assignments) keyword(word []byte, previous token) {
	switch string(word) {
	case "set":
		a.open = true
	case "from", "where", "returning":
		if !previous.is("distinct") {
			a.open, a.copies = false, a.outer
		}
	}
}

// countCopies adds the repeats of a token of that size.
func (s *splitter) countCopies(size int) {
	if copies := s.assignments().copies; copies > 1 {
		s.piece.tokens += (copies - 1) * (1 + size/bytesPerToken)
		s.piece.copied = true
	}
}
