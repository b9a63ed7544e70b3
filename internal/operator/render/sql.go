package render

import (
	"strings"

	"github.com/charmbracelet/x/ansi"

	"writegate/classify"
	"writegate/classify/highlight"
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
	sql = strings.Trim(sql, "\n")
	text := blockText(sql)
	var spans []span
	if t.Color && len(text) <= highlightLimit {
		spans = shownSpans(sql, text, sqlSpans(dialect, sql))
	}
	return t.block(sqlGutter, text, spans)
}

// sqlSpans never dims a comment, since nothing on a card should be easy to overlook.
func sqlSpans(dialect classify.Dialect, sql string) (spans []span) {
	add := func(token classify.Token) {
		if tone := tokenTone(token); tone != Plain {
			spans = append(spans, span{token.Start, token.End, tone})
		}
	}
	for token := range highlight.Tokens(dialect, sql) {
		add(token)
		if token.Kind == classify.DollarString || token.Kind == classify.Unreadable {
			for word := range highlight.Words(sql, token) {
				add(word)
			}
		}
	}
	return spans
}

// shownSpans moves spans of sql to their places in text, which is its blockText.
func shownSpans(sql, text string, spans []span) []span {
	var read, shown int
	for i, s := range spans {
		start := shown + len(blockText(sql[read:s.start]))
		piece := blockText(sql[s.start:s.end])
		if start > len(text) || !strings.HasPrefix(text[start:], piece) {
			return spans[:i]
		}
		read, shown = s.end, start+len(piece)
		spans[i] = span{start, shown, s.tone}
	}
	return spans
}

// Quoted reports whether a rendered line holds SQL or bound values.
func Quoted(line string) bool {
	line = ansi.Strip(line)
	return strings.HasPrefix(line, sqlGutter) || strings.HasPrefix(line, valueGutter)
}

func tokenTone(token classify.Token) Tone {
	switch token.Kind {
	case classify.String:
		return Good
	case classify.Placeholder:
		return valueTone
	case classify.Number:
		return numberTone
	default:
		return keywordTones[token.Word]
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
