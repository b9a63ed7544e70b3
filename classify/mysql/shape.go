package mysql

import (
	"bytes"

	"writegate/classify"
)

// What stands in a shape for a literal or a comment. Outside quotes, no text with a shape has these bytes.
const (
	shapeString byte = iota + 1
	shapeInteger
	shapeDecimal
	shapeComment
)

// The classes of bytes that Shape tells apart.
const (
	unusualByte byte = iota
	plainByte
	wordByte
	digitByte
	quoteByte
	commentByte
)

// shapeClasses counts dots and at signs as parts of words, so that no digits after one pass for a number.
var shapeClasses = func() (classes [256]byte) {
	for class, members := range [...]string{
		plainByte:   " \t\r\n(),;=<>!+*%^~&|:?",
		wordByte:    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_.@",
		digitByte:   "0123456789",
		quoteByte:   "'\"`",
		commentByte: "-/#",
	} {
		for _, b := range []byte(members) {
			classes[b] = byte(class)
		}
	}
	return classes
}()

// Shape appends sql with each plain number, string and comment replaced by a mark. All else, spacing
// and case too, is kept: a space before a parenthesis can change which function is called.
func (c *Classifier) Shape(dst, sql []byte, env classify.Env) ([]byte, bool) {
	kept := 0
	for i := 0; i < len(sql); {
		to, mark := i+1, byte(0)
		switch shapeClasses[sql[i]] {
		case plainByte:
		case wordByte:
			to = endOfRun(sql, i)
		case digitByte:
			to = endOfRun(sql, i)
			mark = numberMark(sql[i:to])
		case quoteByte:
			to, mark = shapeQuote(sql, i, env.Mode)
		case commentByte:
			to, mark = shapeCommentAt(sql, i)
		default:
			to = -1
		}
		if to < 0 {
			return dst, false
		}
		if mark != 0 {
			dst = append(append(dst, sql[kept:i]...), mark)
			kept = to
		}
		i = to
	}
	return append(dst, sql[kept:]...), true
}

func endOfRun(sql []byte, i int) int {
	for i < len(sql) && (shapeClasses[sql[i]] == wordByte || shapeClasses[sql[i]] == digitByte) {
		i++
	}
	return i
}

// numberMark gives the mark of 12 or 1.2, and 0 for anything else that starts with a digit.
func numberMark(run []byte) byte {
	mark := shapeInteger
	for i, b := range run {
		switch {
		case isDigit(b):
		case b == '.' && mark == shapeInteger && i < len(run)-1:
			mark = shapeDecimal
		default:
			return 0
		}
	}
	return mark
}

// shapeQuote gives the end and the mark of the quote at i. A quoted name has no mark.
func shapeQuote(sql []byte, i int, mode classify.Mode) (int, byte) {
	if sql[i] == '`' || sql[i] == '"' && mode&ANSIQuotes != 0 {
		return closeQuote(sql, i, false), 0
	}
	to := closeQuote(sql, i, mode&NoBackslashEscapes == 0)
	// X'..' and B'..' take no escapes. Where they hold only digits, that makes no difference.
	if to > 0 && i > 0 && (sql[i-1]|0x20 == 'x' || sql[i-1]|0x20 == 'b') {
		if sql[i] == '"' || bytes.ContainsFunc(sql[i+1:to-1], func(r rune) bool { return r > 'f' || !isHexDigit(byte(r)) }) {
			return -1, 0
		}
	}
	return to, shapeString
}

// shapeCommentAt gives the end and the mark of a comment at i, or passes an operator.
func shapeCommentAt(sql []byte, i int) (int, byte) {
	rest := sql[i:]
	switch {
	case bytes.HasPrefix(rest, []byte("/*")):
		length := bytes.Index(rest[2:], []byte("*/"))
		if length < 0 || rest[2] == '!' || rest[2] == '+' || rest[2] == 'M' && rest[3] == '!' {
			return -1, 0
		}
		return i + length + 4, shapeComment
	case rest[0] == '#', bytes.HasPrefix(rest, []byte("-- ")):
		line, _, _ := bytes.Cut(rest, []byte("\n"))
		if bytes.IndexByte(line, 0) >= 0 {
			return -1, 0
		}
		return i + len(line), shapeComment
	case bytes.HasPrefix(rest, []byte("--")):
		return -1, 0
	}
	return i + 1, 0
}
