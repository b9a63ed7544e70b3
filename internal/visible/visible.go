// Package visible makes text from agents and databases safe to show to a person: nothing in it can
// move a terminal's cursor, reorder a line or hide.
package visible

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Text spells out control, bidirectional and other invisible characters as <U+202E>, and bytes that
// are not UTF-8 as <0xFF>. Newlines and tabs stay, and CRLF is a newline.
func Text(s string) string {
	var out strings.Builder
	kept := 0
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		invalid := r == utf8.RuneError && size == 1
		if invalid || hidden(r) {
			out.WriteString(s[kept:i])
			kept = i + size
			switch {
			case invalid:
				fmt.Fprintf(&out, "<0x%02X>", s[i])
			case !strings.HasPrefix(s[i:], "\r\n"):
				fmt.Fprintf(&out, "<%U>", r)
			}
		}
		i += size
	}
	if kept == 0 {
		return s
	}
	out.WriteString(s[kept:])
	return out.String()
}

// Line is Text on one line: each run of spaces, tabs and newlines becomes one space, and none is left
// at the ends. That can change what SQL means, so it suits summaries and never a card.
func Line(s string) string { return strings.Join(strings.Fields(Text(s)), " ") }

const brailleBlank = 0x2800

// hidden includes every space but the plain one: to a server, a no-break space is part of a name.
func hidden(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' && r != '\n' && r != '\t' || r == unicode.MaxASCII
	}
	return !unicode.IsPrint(r) || r == brailleBlank ||
		unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}
