package postgres

import (
	"bytes"
	"unicode/utf8"

	"writegate/classify"
)

// maxShaped is the longest text that is worth a key.
const maxShaped = 64 << 10

// In a key, a NUL and one of these marks stand for what was left out.
const (
	markString  = 's'
	markInt     = 'i'
	markBigInt  = 'n' // the grammar tells integers from numbers too large for 32 bits
	markComment = 'c'
	markLine    = 'l'
)

// Shape copies the text with its strings, runs of digits and comments replaced by marks.
func (*classifier) Shape(dst, sql []byte, _ classify.Env) ([]byte, bool) {
	if len(sql) > maxShaped || bytes.IndexByte(sql, 0) >= 0 || !utf8.Valid(sql) {
		return dst, false
	}
	key, copied, escapes := dst, 0, false
	for i := 0; i < len(sql); {
		c := sql[i]
		if classes[c]&classLetter != 0 {
			i = skipBytes(sql, i+1, className)
			continue
		}
		end, mark := i+1, byte(0)
		switch c {
		case '0', '1', '2', '3', '4', '5', '6', '7', '8', '9':
			end, mark = shapeDigits(sql, i)
		case '$':
			if end = skipBytes(sql, end, classDigit); end == i+1 || runsIntoName(sql, end) {
				end = -1
			}
		case '\'', '"':
			escapes = escapes || i > 0 && sql[i-1]|0x20 == 'e'
			end, mark = shapeQuoted(sql, i, escapes)
		case '-', '/':
			end, mark = shapeComment(sql, i)
		}
		if end < 0 {
			return dst, false
		}
		if mark != 0 {
			key = append(append(key, sql[copied:i]...), 0, mark)
			copied = end
		}
		i = end
	}
	return append(key, sql[copied:]...), true
}

func skipBytes(sql []byte, i int, class uint8) int {
	for i < len(sql) && classes[sql[i]]&class != 0 {
		i++
	}
	return i
}

func runsIntoName(sql []byte, i int) bool {
	return i < len(sql) && classes[sql[i]]&(classLetter|classDollar) != 0
}

// shapeDigits, like the two functions after it, gives a token's end, or -1 to give up, and its mark.
func shapeDigits(sql []byte, start int) (int, byte) {
	const maxInt32 = "2147483647"
	end := skipBytes(sql, start, classDigit)
	switch digits := sql[start:end]; {
	case runsIntoName(sql, end):
		return -1, 0
	case len(digits) < len(maxInt32), start > 0 && sql[start-1] == '.' && (start < 2 || sql[start-2] != '.'):
		return end, markInt
	case digits[0] == '0':
		return -1, 0
	case len(digits) == len(maxInt32) && string(digits) <= maxInt32:
		return end, markInt
	}
	return end, markBigInt
}

// shapeQuoted gives up on bit strings, Unicode escapes, and backslashes that may be escapes.
func shapeQuoted(sql []byte, start int, escapes bool) (int, byte) {
	quote := sql[start]
	if start > 0 && (sql[start-1] == '&' || sql[start-1]|0x20 == 'b' || sql[start-1]|0x20 == 'x') {
		return -1, 0
	}
	end := start
	for end < len(sql) && sql[end] == quote {
		length := bytes.IndexByte(sql[end+1:], quote)
		if length < 0 {
			return -1, 0
		}
		end += length + 2
	}
	switch {
	case quote == '"':
		return end, 0
	case escapes && bytes.IndexByte(sql[start:end], '\\') >= 0:
		return -1, 0
	}
	return end, markString
}

func shapeComment(sql []byte, start int) (int, byte) {
	switch string(sql[start:min(start+2, len(sql))]) {
	case "--":
		return lineEnd(sql, start), markLine
	case "/*":
		if end, ok := commentEnd(sql, start); ok {
			return end, markComment
		}
		return -1, 0
	}
	return start + 1, 0
}
