// Package render lays out cards, lists and SQL for a terminal. Everything it is given is treated as
// untrusted text: no escape sequence in its output comes from an agent or a database.
package render

import (
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"writegate/internal/visible"
)

// Terminal is where output goes. The zero value is a pipe: no colour, and no wrapping.
type Terminal struct {
	Color bool
	// Width is the number of columns, or 0 for no limit.
	Width int
}

// For describes w, without sending the terminal any query.
func For(w io.Writer) Terminal {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return Terminal{}
	}
	width, _, _ := term.GetSize(int(file.Fd()))
	return Terminal{Color: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb", Width: width}
}

// Tone is a text style, as SGR parameters. Only the basic colours are used, which suit any theme.
type Tone string

// The tones.
const (
	Plain   Tone = ""
	Strong  Tone = "1"
	Faint   Tone = "2"
	Inverse Tone = "7"
	Danger  Tone = "1;31"
	Good    Tone = "32"
	Caution Tone = "33"

	keywordTone Tone = "1;34"
	numberTone  Tone = "35"
	valueTone   Tone = "36"
	removedTone Tone = "31"
)

// Paint styles text that is already safe to show.
func (t Terminal) Paint(tone Tone, text string) string {
	if !t.Color || tone == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(tone) + "m" + text + "\x1b[m"
}

// Hang wraps one line of untrusted text after a label, and indents what follows under it.
func (t Terminal) Hang(label string, tone Tone, text string) []string {
	indent := strings.Repeat(" ", ansi.StringWidth(label))
	var lines []string
	for _, piece := range wrap(visible.Line(text), t.room(len(indent))) {
		lines = append(lines, label+t.Paint(tone, piece))
		label = indent
	}
	return lines
}

// narrowest is the least room that text is wrapped to, however narrow the terminal.
const narrowest = 8

// room is the width left after a margin, or 0 for no limit.
func (t Terminal) room(margin int) int {
	if t.Width == 0 {
		return 0
	}
	return max(t.Width-margin, narrowest)
}

// wrap cuts a line into pieces that fit, after a space where one is near. Unlike a word wrapper it
// drops nothing, since spaces inside a string literal matter.
func wrap(line string, width int) []string {
	if width == 0 {
		return []string{line}
	}
	var pieces []string
	for {
		end := fit(line, width)
		if end == len(line) {
			return append(pieces, line)
		}
		if space := strings.LastIndexByte(line[:end], ' '); space >= end/2 {
			end = space + 1
		}
		pieces = append(pieces, line[:end])
		line = line[end:]
	}
}

// fit is the length in bytes of the longest prefix of text that takes no more than width columns.
func fit(text string, width int) int {
	for i, r := range text {
		if r < utf8.RuneSelf {
			width--
		} else {
			width -= ansi.StringWidth(string(r))
		}
		if width < 0 {
			return i
		}
	}
	return len(text)
}

// clip shortens safe text to a width, where 0 is no limit, and marks the cut.
func clip(text string, width int) string {
	if width == 0 || fit(text, width) == len(text) {
		return text
	}
	return text[:fit(text, width-1)] + "…"
}
