package render

import (
	"regexp"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"writegate/classify"
	"writegate/internal/visible"
)

// Gutters start every line of an agent's text, wrapped ones too, so that none can pass for a field.
const (
	sqlGutter   = "  │ "
	valueGutter = "  ┆ "
	gutterWidth = 4
)

// highlightLimit is the size past which SQL is shown plain, since colouring it would take seconds.
const highlightLimit = 256 << 10

// tokens finds what is coloured. Comments are matched only so that a quote in one opens no string.
// They are never dimmed: some are code to MySQL, and nothing on a card should be easy to overlook.
var tokens = map[classify.Dialect]*regexp.Regexp{
	classify.Postgres: regexp.MustCompile(`(?s)--[^\n]*|/\*.*?\*/|[eE]'(?:[^'\\]|\\.)*'|'[^']*'|"[^"]*"|[\w$]+`),
	classify.MySQL:    regexp.MustCompile(`(?s)(?:--\s|#)[^\n]*|/\*[^!M].*?\*/|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|` + "`[^`]*`" + `|[\w$]+|\?`),
}

var keywordTones = func() map[string]Tone {
	tones := map[string]Tone{}
	for word := range strings.FieldsSeq(`ADD ALL ALTER ANALYZE AND AS ASC BEGIN BETWEEN BY CALL CASE CHECK
		COLUMN COMMIT CONCURRENTLY CONFLICT CONSTRAINT COPY CREATE CROSS DATABASE DEFAULT DESC DISTINCT DO
		DUPLICATE ELSE END EXCEPT EXECUTE EXISTS EXPLAIN FALSE FOR FOREIGN FROM FULL FUNCTION GROUP HAVING IF
		IGNORE ILIKE IN INDEX INNER INSERT INTERSECT INTO IS JOIN KEY LEFT LIKE LIMIT LOAD LOCK MATCHED MERGE NOT
		NOTHING NULL OFFSET ON OR ORDER OUTER PREPARE PRIMARY PROCEDURE REFERENCES RENAME REPLACE RETURNING RIGHT
		ROLE ROLLBACK SAVEPOINT SCHEMA SELECT SET SHOW TABLE THEN TO TRIGGER TRUE UNION UNIQUE UPDATE USER USING
		VACUUM VALUES VIEW WHEN WHERE WITH`) {
		tones[word] = keywordTone
	}
	for _, word := range []string{"CASCADE", "DELETE", "DROP", "GRANT", "REVOKE", "TRUNCATE"} {
		tones[word] = Danger
	}
	return tones
}()

// span colours the bytes from start to end.
type span struct {
	start, end int
	tone       Tone
}

// SQL shows the whole of a text, highlighted, behind a gutter.
func (t Terminal) SQL(dialect classify.Dialect, sql string) []string {
	text := blockText(strings.Trim(sql, "\n"))
	var spans []span
	if pattern := tokens[dialect]; pattern != nil && t.Color && len(text) <= highlightLimit {
		for _, at := range pattern.FindAllStringIndex(text, -1) {
			if tone := tokenTone(text[at[0]:at[1]]); tone != Plain {
				spans = append(spans, span{at[0], at[1], tone})
			}
		}
	}
	return t.block(sqlGutter, text, spans)
}

// Quoted reports whether a rendered line holds SQL or bound values.
func Quoted(line string) bool {
	line = ansi.Strip(line)
	return strings.HasPrefix(line, sqlGutter) || strings.HasPrefix(line, valueGutter)
}

func tokenTone(token string) Tone {
	switch first := token[0]; {
	case first == '-' || first == '#' || first == '/':
		return Plain
	case strings.HasSuffix(token, "'"):
		return Good
	case first == '$' || first == '?':
		return valueTone
	case first >= '0' && first <= '9':
		return numberTone
	default:
		return keywordTones[strings.ToUpper(token)]
	}
}

// blockText makes text safe for block. Tabs go, because their width is the terminal's choice.
func blockText(text string) string {
	return strings.ReplaceAll(visible.Text(text), "\t", "    ")
}

// block wraps safe text behind a gutter. Each line opens and closes its own colours, so any range
// of them can be shown alone.
func (t Terminal) block(gutter, text string, spans []span) []string {
	gutter = t.Paint(Faint, gutter)
	var lines []string
	at := 0
	for line := range strings.SplitSeq(text, "\n") {
		for _, piece := range wrap(line, t.room(gutterWidth)) {
			var out strings.Builder
			out.WriteString(gutter)
			end := at + len(piece)
			for len(spans) > 0 && spans[0].start < end {
				from, to := max(spans[0].start, at), min(spans[0].end, end)
				out.WriteString(text[at:from] + t.Paint(spans[0].tone, text[from:to]))
				at = to
				if spans[0].end > end {
					break
				}
				spans = spans[1:]
			}
			out.WriteString(text[at:end])
			lines, at = append(lines, out.String()), end
		}
		at++
	}
	return lines
}
