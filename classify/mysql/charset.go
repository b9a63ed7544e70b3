package mysql

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// charset says how the server reads bytes over 127.
type charset struct {
	// classes has one class for each such byte outside quotes and comments.
	classes string
	// runes decodes them in names. It is nil where names are UTF-8.
	runes []rune
}

// The classes of a byte over 127. Any other makes a syntax error.
const (
	classWord  = 'w'
	classSpace = 's'
)

const notPortable = "only strings and comments may go beyond ASCII, since the server converts the text; send the statement directly"

var (
	utf8Charset = &charset{classes: strings.Repeat(string(classWord), 128)}
	// portable reads text that reaches the server's lexer converted to some other character set.
	// Only strings and comments may hold bytes over 127.
	portable = &charset{classes: strings.Repeat(".", 128)}
	charsets = loadCharsets()
)

func loadCharsets() map[string]*charset {
	byName := map[string]*charset{
		"": utf8Charset, "utf8": utf8Charset, "utf8mb3": utf8Charset, "utf8mb4": utf8Charset,
		"binary": {classes: portable.classes},
	}
	for name, words := range dataSections("charsets.txt") {
		set := &charset{classes: words[0]}
		for _, word := range words[1:] {
			point, err := strconv.ParseInt(word, 16, 32)
			if err != nil {
				panic(err)
			}
			set.runes = append(set.runes, rune(point))
		}
		byName[name] = set
	}
	return byName
}

// CheckCharset fails unless the lexer reads text in the named character set as the server does.
// It refuses multi-byte sets other than UTF-8, where a character can end in a backslash, and swe7
// and armscii8, which move or repeat ASCII's punctuation.
func CheckCharset(name string) error {
	_, err := findCharset(name)
	return err
}

func findCharset(name string) (*charset, error) {
	if set := charsets[strings.ToLower(name)]; set != nil {
		return set, nil
	}
	return nil, fmt.Errorf("the character set %.64q is not supported, since the proxy could read SQL differently from the server; use utf8mb4", name)
}

// decode gives a name in UTF-8. The result never shares memory with name.
func (c *charset) decode(name string) string {
	if c.runes == nil || isASCII(name) {
		return strings.ToValidUTF8(strings.Clone(name), string(utf8.RuneError))
	}
	var decoded strings.Builder
	for _, b := range []byte(name) {
		if b < utf8.RuneSelf {
			decoded.WriteByte(b)
		} else {
			decoded.WriteRune(c.runes[b-utf8.RuneSelf])
		}
	}
	return decoded.String()
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// upperASCII folds a keyword. It leaves other letters alone, as the server does.
func upperASCII(word string) string {
	if isASCII(word) {
		return strings.ToUpper(word)
	}
	return word
}

// fold drops a name's case and accents, which the server ignores in the names of routines and
// savepoints. Objects whose names fold alike are all taken as candidates.
func fold(name string) string {
	if isASCII(name) {
		return strings.ToLower(name)
	}
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.Is(unicode.Mn, r):
			return -1
		case r == 'ß':
			return 's'
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, norm.NFD.String(name))
}
