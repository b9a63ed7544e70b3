package mysql

// accountTable holds the accounts' names beside their passwords.
var accountTable = key{"mysql", "user"}

// accountWords are all the words and names that a plain list of accounts may hold.
var accountWords = setOf("select", "distinct", "from", "where", "and", "or", "not", "like", "in", "order", "by", "asc", "desc",
	"limit", "concat", "count", "mysql", "user", "host")

// listsAccounts reports whether the statement takes only the accounts' names from mysql.user, as
// shells do for completion. It reads the statement again, and so is true at most once in it.
func (p *parser) listsAccounts() bool {
	if p.stored || p.sawAccounts {
		return false
	}
	p.sawAccounts = true
	l := p.lexer
	l.pos, l.executable, l.nameAt, l.dotAt = p.out.Start, false, -1, -1
	for prev, t := (Token{}), l.nextCode(); t.Kind != end && t.Word != ";"; prev, t = t, l.nextCode() {
		switch {
		case t.isValue(), t.Word == "AS", prev.Word == "AS" && t.isName(), t.Kind == Symbol && (t.Word != "*" || prev.Word == "("):
		case !accountWords[fold(l.name(t))]:
			return false
		}
	}
	return true
}
