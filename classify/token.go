package classify

// TokenKind sorts tokens.
type TokenKind uint8

// The kinds of token.
const (
	// Unreadable is text that the server would refuse, such as a quote that is not closed.
	Unreadable TokenKind = iota
	// Word is a keyword or an unquoted name.
	Word
	// Name is a quoted name, or in MySQL a word that touches a dot or follows @@ and so is no keyword.
	Name
	// String is a quoted string, with a prefix such as X or E.
	String
	// DollarString is a string in dollar quotes, which is often code.
	DollarString
	// Number is a number without its sign.
	Number
	// Placeholder is $1 or ?.
	Placeholder
	// Variable is a MySQL user variable with its @.
	Variable
	// Symbol is an operator or a punctuation mark.
	Symbol
	// Comment is a comment that every server ignores.
	Comment
	// ExecutableComment is MySQL's /*! ... */. If the server skips it, it is one token. If the server
	// runs it, its opening and its closing mark are a token each, around the tokens of its content.
	ExecutableComment
	// Hint is MySQL's optimizer hint, /*+ ... */.
	Hint
)

// Token is a piece of a text. Only white space lies between two tokens.
type Token struct {
	Kind TokenKind
	// Start and End are byte offsets.
	Start, End int
	// Word is a Word with its ASCII letters in capitals, or a Symbol. It is empty for other kinds.
	Word string
}

// IsCode reports whether the server's grammar sees the token, as it does not a comment or a hint.
func (t Token) IsCode() bool {
	return t.Kind != Comment && t.Kind != ExecutableComment && t.Kind != Hint
}
