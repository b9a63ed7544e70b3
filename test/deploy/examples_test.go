package deploy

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

	"writegate/internal/config"
	"writegate/internal/testdb"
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

	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	for _, page := range append(pages, "../../README.md") {
		for i, block := range codeBlocks(t, strings.TrimPrefix(page, "../../"), "yaml") {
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
	case name == "STORE_URL":
		return "postgres://writegate:secret@store.example.com/writegate"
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
