package console

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

func TestConsoleKeepsHostileTextAsText(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		const markup = `</pre><img src=x onerror=faults.push(1)><script>faults.push(2)</script>`
		const hidden, shown = "\u202egnp\u200b\x1b[2J", "<U+202E>gnp<U+200B><U+001B>[2J"
		p := lab.Start(t, dialect)
		p.DB.Exec(t, "INSERT INTO notes (body) VALUES ('"+markup+hidden+"')")
		p.Unlock(t)
		c := openConsole(t, p, "")
		inert := func() {
			t.Helper()
			assert.Empty(t, c.texts(`body script, img:not([src="icon.svg"])`))
			assert.NotRegexp(t, "[\u202e\u200b\x1b]", c.texts("body")[0])
		}

		sql := "UPDATE notes SET body = $1 WHERE body <> '" + markup + hidden + "!' /*speaker='%3Cimg%20src%3Dx%3E'*/"
		p.Connect(t).Go(sql, hidden+markup)
		card := p.Card(t)
		c.ready(card.ID)
		assert.Equal(t, []string{strings.ReplaceAll(card.Statements[0].SQL, hidden, shown)}, c.texts(".card .sql"))
		c.see(".card .values", shown+markup)
		c.see(".impact del", markup+shown)
		c.see(".card .facts", "<img src=x>")
		c.screenshot("hostile-" + string(dialect))
		c.press('e')
		c.see(".diff", markup+shown)
		inert()
		c.click("dialog button", "Cancel")

		p.Reject(t, card.ID, "--reason", markup)
		c.see(`.card[data-status="rejected"] .facts`, markup)
		c.click(".top a", "Activity")
		c.click("summary", "UPDATE")
		c.see("details .sql", markup+shown)
		inert()
	})
}

// The server is the oracle: blanking what the console colours as a comment must not change a result.
func TestConsoleColoursOnlyRealCommentsAsComments(t *testing.T) {
	pieces := []string{
		"/*", "*/", "/* x */", "/*!", "/*!99999", "/*M!", "/*+", "--", "-- ", "#", "\n", "\r", " ", " ", "+1", "+1", "1", ",", ",",
		"'", "'", "'a'", `\`, `'\'`, "E'", `"`, "`", "$$", "$a$", " AS a", "\u00a0",
	}
	random := rand.New(rand.NewPCG(1, 2))
	texts := []string{
		"SELECT 1 /* /* */ +1 -- */ +2", "SELECT 1 --1", "SELECT 3 # 1", "SELECT 1 /*! +1 */", "SELECT 1 /*M! +1 */", "SELECT $a$ $$ -- $a$, 2",
		"SELECT 1 -- x\r+1", "SELECT 1 # \r /* \n+1 -- */", `SELECT '\', 1 -- ', 2`, "SELECT E'a'\n'\\' -- ', 2", "SELECT 1 AS a$$ -- $$\n, 2",
		"SELECT 1 /*!99999 ' */, ' -- ', 2", "SELECT 1 --\u00a0\n",
	}
	for range 4000 {
		text := "SELECT 1"
		for range 2 + random.IntN(7) {
			text += pieces[random.IntN(len(pieces))]
		}
		texts = append(texts, text)
	}

	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		c := openConsole(t, p, "")
		blanked := consoleEval[[]string](c, `async (texts, dialect) => {
			const {spansOf} = await import('/api.js');
			return (await spansOf(texts, dialect)).map((spans, i) => spans.filter(({type}) => type === 'comment')
				.reduceRight((sql, {start, end}) => sql.slice(0, start) + ' ' + sql.slice(end), texts[i]));
		}`, texts, dialect)

		direct := lab.Connect(t, p.DB.URL)
		run := func(sql string) ([][]string, error) {
			rows, err := direct.Conn.QueryContext(t.Context(), sql)
			if err != nil {
				return nil, err
			}
			return testdb.Text(rows)
		}
		for _, setting := range lab.Pick(dialect,
			[]string{"SET standard_conforming_strings = on"},
			[]string{"SET sql_mode = ''", "SET sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES'"},
		) {
			direct.Exec(t, setting)
			compared := 0
			for i, text := range texts {
				if blanked[i] == text {
					continue
				}
				if want, err := run(text); err == nil {
					got, err := run(blanked[i])
					require.NoError(t, err, "%q", text)
					require.Equal(t, want, got, "%q", text)
					compared++
				}
			}
			assert.Greater(t, compared, 100, setting)
		}
	})
}
