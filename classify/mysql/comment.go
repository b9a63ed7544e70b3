package mysql

import (
	"strconv"
	"strings"

	"writegate/classify"
)

// skipBlanks passes spaces, comments and the marks around executable comments. It stops after an
// optimizer hint, or any comment if those are kept, and returns that.
func (l *lexer) skipBlanks() Token {
	for l.pos < len(l.sql) {
		start, kind := l.pos, plainComment
		switch b := l.sql[l.pos]; {
		case l.isSpace(b):
			l.pos++
			continue
		case b == '#', b == '-' && l.at(l.pos+1) == '-' && l.endsDashes(l.at(l.pos+2)):
			l.pos = l.span(l.pos, func(b byte) bool { return b != '\n' && b != 0 })
		case b == '*' && l.executable && l.at(l.pos+1) == '/':
			l.pos += 2
			l.executable, kind = false, executableMark
		case b == '/' && l.at(l.pos+1) == '*':
			kind = l.blockComment()
		default:
			return Token{}
		}
		if (kind == hint || l.keepsComments) && l.fault == nil {
			return Token{Kind: kind, Start: start, End: l.pos}
		}
	}
	return Token{}
}

// endsDashes reports whether two dashes before b start a comment.
func (l *lexer) endsDashes(b byte) bool { return b <= ' ' || b == 0x7f || l.isSpace(b) }

func (l *lexer) blockComment() TokenKind {
	body := l.pos + 2
	switch {
	case l.at(body) == '!':
		l.executableComment(body+1, false)
	case l.at(body) == 'M' && l.at(body+1) == '!':
		l.versioned = true
		if l.comments.isMySQL() && !l.everyComment {
			l.closeComment(body, false)
		} else {
			l.executableComment(body+2, true)
		}
	case l.at(body) == '+':
		l.closeComment(body, false)
		return hint
	default:
		l.closeComment(body, false)
		return plainComment
	}
	return executableMark
}

// executableComment enters or skips a comment whose version, if any, starts at body.
func (l *lexer) executableComment(body int, mariaOnly bool) {
	digits := min(l.span(body, isDigit)-body, 6)
	// MySQL takes a sixth digit only before a space, and not in every 8.0 release.
	sixth := digits == 6 && l.comments.isMySQL()
	l.versioned = l.versioned || digits == 6
	if sixth && (!l.comments.sixDigits || !l.isSpace(l.at(body+6))) {
		digits = 5
	}
	version := 0
	if digits < 5 {
		digits = 0
	} else {
		version, _ = strconv.Atoi(l.sql[body : body+digits]) // five or six digits always parse
	}
	// MariaDB skips the versions of MySQL 5.7 and later, but a Galera node runs 99997.
	mysqlOnly := !mariaOnly && oldestMySQL <= version && version <= 99999
	l.versioned = l.versioned || version >= oldestMySQL
	switch {
	case l.everyComment:
	case !l.comments.known() && (mariaOnly || version >= oldestMySQL),
		sixth && l.comments.Version < 80400 && !l.hypothetical,
		l.comments.MariaDB && mysqlOnly && version == 99997:
		l.fail(classify.Forbidden, l.pos, dependsOnVersion)
		return
	case l.comments.MariaDB && mysqlOnly:
		l.closeComment(body, true)
		return
	case l.comments.known() && version > l.comments.Version:
		l.nextVersion = min(l.nextVersion, version)
		l.closeComment(body, true)
		return
	}
	l.pos, l.executable = body+digits, true
}

// closeComment moves past the */ that ends a comment. A skipped executable comment may hold others,
// one level deep.
func (l *lexer) closeComment(from int, nests bool) {
	inner := false
	for i := from; i < len(l.sql); i++ {
		switch {
		case nests && !inner && strings.HasPrefix(l.sql[i:], "/*"):
			inner = true
			i++
		case strings.HasPrefix(l.sql[i:], "*/"):
			if !inner {
				l.pos = i + 2
				return
			}
			inner = false
			i++
		}
	}
	l.syntaxError(l.pos, "a comment is not closed")
}
