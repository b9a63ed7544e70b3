package postgres

// group is what the splitter knows of an open bracket or CASE: how deep its tree can be, and which
// items of its list need no parsing.
type group struct {
	// bracket is the index of the innermost group that is no CASE; 0 is the statement itself.
	bracket int
	isCase  bool

	// chain counts the operators of the current expression, and inner is its deepest group.
	chain, inner int
	// deepest is the deepest finished expression. Joins and set operations stack on top of it.
	deepest, joins int
	between        bool

	assignments assignments

	item item
	// run counts the items in a row that hold no keyword, and so belong to one list.
	run  int
	seen map[string]bool
}

// item is where the current item of a list began.
type item struct {
	comma, key, cuts, tokens int
	// mixed says that it has more at its top level than values, signs, casts and brackets.
	mixed bool
}

func (g *group) depth() int { return 1 + g.joins + max(g.deepest, g.chain+g.inner) }

func (g *group) endExpression() {
	g.deepest = max(g.deepest, g.chain+g.inner)
	g.chain, g.inner = 0, 0
}

func (s *splitter) top() *group { return &s.groups[len(s.groups)-1] }

func (s *splitter) pop() {
	depth := s.top().depth()
	s.groups = s.groups[:len(s.groups)-1]
	s.top().inner = max(s.top().inner, depth)
}

// word counts every keyword that can extend an expression or a query to the left. The parser's own
// stack limit bounds all other nesting.
func (s *splitter) word(word []byte) {
	g := s.top()
	switch string(word) {
	case "null", "true", "false", "default":
		return
	}
	g.item.mixed = g.item.mixed || s.previous.kind != tokenCast
	// After a dot or AS any word is a name, "as" too.
	if s.previous.text == "." || s.previous.is("as") && !s.named {
		s.named = true
		return
	}
	s.named = false
	s.assignments().keyword(word, s.previous)
	switch string(word) {
	case "is", "isnull", "notnull", "collate", "at", "in", "like", "ilike", "similar", "operator", "not":
		g.chain++
	case "between":
		g.chain++
		g.between = true
	case "and":
		if !g.between {
			g.endExpression()
		}
		g.between = false
	case "or", "when", "then", "else":
		g.endExpression()
	case "union", "intersect", "except":
		g.endExpression()
		s.groups[g.bracket].joins++
	case "join":
		s.groups[g.bracket].joins++
	case "case":
		s.groups = append(s.groups, group{bracket: g.bracket, isCase: true, item: item{key: len(s.piece.key), mixed: true}})
	case "atomic":
		if s.creates && s.previous.is("begin") {
			s.bodies++
			g.joins++
		}
	case "end":
		if s.bodies > 0 && (s.previous.text == ";" || s.previous.is("atomic") && !g.isCase) {
			s.bodies--
		} else if g.isCase {
			s.pop()
		}
	}
}

func (s *splitter) punctuation(t token) {
	p := &s.piece
	switch t.text[0] {
	case '(', '[':
		s.groups = append(s.groups, group{
			bracket: len(s.groups), assignments: s.assignments().nested(s.previous), item: item{key: len(p.key) + 1},
		})
	case ')', ']':
		s.foldValue()
		inner := *s.assignments()
		for bracket := s.top().bracket; bracket > 0 && len(s.groups) > bracket; {
			s.pop()
		}
		s.assignments().closed(inner)
	case ',':
		s.assignments().comma()
		s.top().endExpression()
		s.endItem(t.start)
	default:
		s.top().item.mixed = true
	}
	p.key = append(p.key, t.text[0])
}

// foldValue spells every item that is one plain value alike.
func (s *splitter) foldValue() {
	p, from := &s.piece, s.top().item.key
	switch string(p.key[from:]) {
	case "- 0 ", "' ", "$ ", "null ", "true ", "false ", "default ":
		p.key = append(p.key[:from], "0 "...)
	}
}

// endItem cuts an item that differs only in its values from an earlier one of the same list, so
// that bulk rows and long IN lists cost one pass of the lexer.
func (s *splitter) endItem(comma int) {
	s.foldValue()
	g, p := s.top(), &s.piece
	key := p.key[g.item.key:]
	switch g.run++; {
	case g.item.mixed:
		g.run, g.seen = 0, nil
	case g.run <= keptItems || len(key) > maxItemKey || s.whole:
	case g.seen[string(key)]:
		p.key, p.cuts, p.tokens, p.abridged = p.key[:g.item.key-1], p.cuts[:g.item.cuts], g.item.tokens, true
		if last := len(p.cuts) - 1; last >= 0 && p.cuts[last].end == g.item.comma && p.cuts[last].with == "" {
			p.cuts[last].end = comma
		} else {
			p.cuts = append(p.cuts, cut{start: g.item.comma, end: comma})
		}
	case g.seen == nil:
		g.seen = map[string]bool{string(key): true}
	default:
		g.seen[string(key)] = true
	}
	g.item = item{comma: comma, key: len(p.key) + 1, cuts: len(p.cuts), tokens: p.tokens}
}
