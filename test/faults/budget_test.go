package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/test/lab"
)

func TestRefusalsPastTheAllowanceAreRotatedAndCounted(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		const sent = 60
		p := lab.Start(t, dialect)
		agent := p.Connect(t)
		for n := range sent {
			agent.Go(fmt.Sprintf("DELETE FROM notes WHERE id = %d AND body = '%s'", n, strings.Repeat("x", 60_000))).Denied(t, engine.Locked)
		}
		var refused []activity.Entry
		p.Get(t, "/v1/activity?status=refused&kind=edit&limit=100", &refused)
		require.Len(t, refused, sent)
		assert.Contains(t, p.Run(t, "show", refused[sent-1].ID), "id = 59")

		p.Stop(t)
		files, err := filepath.Glob(filepath.Join(p.Dir, "*", "activity.jsonl"))
		require.NoError(t, err)
		require.Len(t, files, 1)
		chain, err := os.ReadFile(files[0])
		require.NoError(t, err)
		assert.Less(t, len(chain), 5*mib/4)
		counted := strings.Count(string(chain), `"status":"refused"`)
		for _, rest := range strings.Split(string(chain), "past its allowance: ")[1:] {
			var n int
			_, err := fmt.Sscanf(rest, "%d", &n)
			require.NoError(t, err)
			counted += n
		}
		assert.Equal(t, sent, counted)
	})
}

// drain runs a command several times at once, and discards what it prints.
func drain(t *testing.T, p *lab.Proxy, readers int, args ...string) {
	t.Helper()
	var programs []*lab.Call
	for range readers {
		cmd := p.Command(t, args...)
		programs = append(programs, lab.Go(func() (int64, error) { return 0, cmd.Run() }))
	}
	for _, program := range programs {
		program.Succeeds(t)
	}
}

func TestLimitOneBudget(t *testing.T) {
	t.Parallel()
	for name, load := range map[string]func(*testing.T, *lab.Proxy){
		"prepared": func(t *testing.T, p *lab.Proxy) {
			text, refused := "SELECT 1 /*"+strings.Repeat("x", length(mib, 8*mib))+"*/", 0
			for range length(2, 14) {
				session := connectUnbounded(t, p)
				for i := range length(2, 14) {
					if _, err := session.Conn.PrepareContext(t.Context(), text+strings.Repeat(" ", i)); err != nil {
						lab.Denied(t, err, engine.Overloaded)
						refused++
						break
					}
				}
			}
			assert.Equal(t, length(false, true), refused > 0)
		},
		"cards": func(t *testing.T, p *lab.Proxy) {
			p.Unlock(t)
			// JSON spells a control character in six bytes.
			value := strings.Repeat("\x01", length(mib, 15*mib))
			var calls []*lab.Call
			for i := range 4 {
				calls = append(calls, connectUnbounded(t, p).Go(insertNote, value[i:]))
			}
			lab.Until(t, "each request to be held or refused", func() bool {
				return countDone(calls)+int(p.Metric(t, "writegate_approvals_pending")) == len(calls)
			})
			drain(t, p, 2, "pending", "--json")
			drain(t, p, 2, "activity", "--json")
		},
		"tree": func(t *testing.T, p *lab.Proxy) {
			connectUnbounded(t, p).Go("DELETE FROM notes WHERE id IN (" + strings.Repeat("a+b,", length(1000, 249_000)) + "id)").Fails(t)
		},
		"statements": func(t *testing.T, p *lab.Proxy) {
			url := lab.WithQuery(p.URL(lab.Agent), lab.Pick(p.DB.Dialect, "sslmode=disable", "multiStatements=true"))
			lab.Connect(t, url).Go(strings.Repeat("DELETE FROM a;", length(1000, 490_000))).Fails(t)
		},
	} {
		t.Run(name, func(t *testing.T) {
			lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
				p := lab.Start(t, dialect)
				load(t, p)
				requireReads(t, p.Connect(t))
				requirePeakBelow(t, p, length(256*mib, memoryLimit))
			})
		})
	}
}
