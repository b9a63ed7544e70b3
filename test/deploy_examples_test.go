package test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"writegate/classify"
	"writegate/internal/config"
	"writegate/internal/testdb"
	"writegate/test/lab"
	"writegate/wire"
)

// codeBlocks gives the fenced blocks of one language in a page of the manual.
func codeBlocks(t *testing.T, page, language string) (blocks []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(deployText(t, page), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

func exampleConfigs(t *testing.T) map[string]string {
	t.Helper()
	examples := map[string]string{"compose": deployText(t, "deploy/compose/writegate.yaml")}
	for document := range strings.SplitSeq(deployText(t, "deploy/kubernetes/writegate.yaml"), "\n---\n") {
		var object struct{ Data map[string]string }
		require.NoError(t, yaml.Unmarshal([]byte(document), &object))
		maps.Copy(examples, object.Data)
	}
	require.Len(t, examples, 2)

	pages, err := filepath.Glob("../docs/*.md")
	require.NoError(t, err)
	for _, page := range append(pages, "../README.md") {
		for i, block := range codeBlocks(t, strings.TrimPrefix(page, "../"), "yaml") {
			if !strings.Contains(block, "scrape_configs") {
				examples[fmt.Sprint(filepath.Base(page), "#", i+1)] = block
			}
		}
	}
	return examples
}

// exampleValue stands in for a variable, going by its name.
func exampleValue(name string) string {
	switch {
	case strings.HasSuffix(name, "SHA256"):
		return config.HashToken(name)
	case strings.Contains(name, "SLACK") || strings.Contains(name, "HOOK_URL"):
		return "https://hooks.example.com/" + name
	case strings.HasSuffix(name, "URL"):
		return "postgres://writegate:secret@db.example.com/shop"
	}
	return "value-of-" + name
}

// An example that shows only some sections is completed with the two that a config needs.
func TestDeployExampleConfigsLoad(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cert, key, err := testdb.WriteCertificate(dir)
	require.NoError(t, err)
	for name, text := range exampleConfigs(t) {
		text = regexp.MustCompile(`\$\{\w+\}`).ReplaceAllStringFunc(text, func(v string) string { return exampleValue(strings.Trim(v, "${}")) })
		text = regexp.MustCompile(`[\w/.-]*\.pem`).ReplaceAllStringFunc(text, func(path string) string {
			return map[bool]string{true: key, false: cert}[strings.Contains(path, "key")]
		})
		for section, filler := range map[string]string{
			"state_dir:":   "state",
			"connections:": "{shop: {listen: '127.0.0.1:6543', upstream: 'postgres://u@localhost/shop'}}",
		} {
			if !strings.Contains("\n"+text, "\n"+section) {
				text += section + " " + filler + "\n"
			}
		}
		path := filepath.Join(dir, "example.yaml")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := config.Load(path)
		assert.NoError(t, err, name)
	}
}

func TestDeployLeastPrivilegeAccountDoesTheWholeJob(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		db := testdb.Private(t, dialect, testdb.Options{})
		grants := codeBlocks(t, "docs/running.md", "sql")[lab.Pick(dialect, 0, 1)]
		db.Exec(t, strings.NewReplacer("shop_owner", testdb.User, "10.0.0.5", "127.0.0.1").Replace(grants))
		p := lab.StartOn(t, db, lab.Set("connections.shop.upstream", testdb.URL(dialect, "writegate", "PASSWORD", db.Server.Addr, db.Name)))
		assert.NotContains(t, strings.ToLower(p.Run(t, "check", "--config", p.ConfigFile)), "warning")

		agent := p.Connect(t)
		assert.Equal(t, "4", agent.Value(t, "SELECT count(*) FROM paid_orders"))
		agent.Go("DELETE FROM orders").Denied(t, wire.Locked)
		agent.Go("SELECT * FROM noting_view").Denied(t, wire.Locked)

		p.Unlock(t)
		for _, sql := range []string{"INSERT INTO notes (body) VALUES ('kept')", "UPDATE orders SET status = 'void' WHERE id = 1"} {
			write := agent.Go(sql)
			lab.Until(t, "the impact", func() bool { return p.Card(t).Statements[0].Impact != nil })
			assert.True(t, p.Card(t).Statements[0].Impact.Exact, sql)
			p.Approve(t, p.Card(t).ID)
			assert.EqualValues(t, 1, write.Succeeds(t))
		}

		drop := agent.Go("DROP TABLE notes")
		p.Approve(t, p.Card(t).ID)
		assert.ErrorContains(t, drop.Fails(t), lab.Pick(dialect, "must be owner", "command denied"))
		assert.Equal(t, []string{"kept"}, p.Notes(t))
	})
}
