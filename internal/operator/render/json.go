package render

import (
	"fmt"
	"strings"
	"unicode/utf16"

	"writegate/internal/visible"
)

// JSON escapes the invisible characters that an encoder leaves as they are. The text means the same
// to a parser, and is safe in a terminal too.
func JSON(encoded string) string {
	if visible.Text(encoded) == encoded {
		return encoded
	}
	var out strings.Builder
	for _, r := range encoded {
		if text := string(r); visible.Text(text) == text {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
