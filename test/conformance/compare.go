package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/renameio/v2"
)

// suite is a set of cases that can run on either route.
type suite struct {
	cases []string
	// version changes when the direct results may: it names the tests and the server.
	version string
	// run runs the named cases on a new server, and reports each result. It may report concurrently.
	run func(ctx context.Context, r route, names []string, report func(name string, r result) error) error
	// independent says that a case needs no other, so it can be tried again by itself.
	independent bool
}

// result is what one case gave on one route.
type result struct {
	// Output is what is compared. It is bytes because it need not be UTF-8.
	Output []byte
	// Passed says that the case's own authors accept the output.
	Passed bool
	// Log explains an Output that is only a verdict.
	Log string
}

// matches allows for cases whose authors accept several outputs.
func (r result) matches(other result) bool {
	return r.Passed && other.Passed || slices.Equal(r.Output, other.Output)
}

// comparison is one suite's run.
type comparison struct {
	settings *settings
	name     string
	suite    *suite
	known    map[caseID]knownDifference

	selected, retried []string
	took              time.Duration

	mu     sync.Mutex
	direct map[string]result
	// differing counts the lines that differ, by case.
	differing map[string]int
}

func (c *comparison) run(ctx context.Context) error {
	began := time.Now()
	defer func() { c.took = time.Since(began) }()
	c.direct, c.differing = map[string]result{}, map[string]int{}
	var uncached []string
	for _, name := range c.suite.cases {
		_, err := os.Stat(c.diffFile(name))
		if !c.settings.cases.MatchString(name) || c.settings.again && err != nil {
			continue
		}
		c.selected = append(c.selected, name)
		if !c.loadDirect(name) {
			uncached = append(uncached, name)
		}
	}
	if err := c.runBoth(ctx, uncached, c.selected, c.settings.jobs); err != nil {
		return err
	}
	if !c.suite.independent {
		return nil
	}
	// Many cases depend on timing, or can be disturbed by one that runs beside them.
	c.retried = slices.DeleteFunc(slices.Sorted(maps.Keys(c.differing)), c.isKnown)
	return c.runBoth(ctx, c.retried, c.retried, 1)
}

func (c *comparison) runBoth(ctx context.Context, direct, proxied []string, jobs int) error {
	if len(direct) > 0 {
		fmt.Fprintf(os.Stderr, "%s: running %d directly\n", c.name, len(direct))
		if err := c.suite.run(ctx, route{jobs: jobs}, direct, c.storeDirect); err != nil {
			return err
		}
	}
	if len(proxied) == 0 {
		return nil
	}
	fmt.Fprintf(os.Stderr, "%s: running %d through the proxy\n", c.name, len(proxied))
	return c.suite.run(ctx, route{proxy: c.settings.binary, jobs: jobs}, proxied, c.compare)
}

func (c *comparison) cacheFile(name string) string {
	return filepath.Join(c.settings.cache, "direct", c.name, c.suite.version, name+".json")
}

func (c *comparison) diffFile(name string) string {
	return filepath.Join(c.settings.diffs, c.name, name+".diff")
}

// loadDirect reports whether the cache has the case's direct result.
func (c *comparison) loadDirect(name string) bool {
	var cached result
	text, err := os.ReadFile(c.cacheFile(name))
	if c.settings.fresh || err != nil || json.Unmarshal(text, &cached) != nil {
		return false
	}
	c.direct[name] = cached
	return true
}

// storeDirect caches only a result that passed, so an accident of one run does not become the standard.
func (c *comparison) storeDirect(name string, r result) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.direct[name] = r
	if !r.Passed {
		return nil
	}
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return writeFile(c.cacheFile(name), text)
}

// compare leaves a diff file if, and only if, the proxy's result differs from the direct one.
func (c *comparison) compare(name string, proxied result) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if proxied.matches(c.direct[name]) {
		delete(c.differing, name)
		return os.RemoveAll(c.diffFile(name))
	}
	text, lines, err := diff(c.direct[name].Output, proxied.Output)
	if err != nil {
		return err
	}
	c.differing[name] = lines
	return writeFile(c.diffFile(name), []byte(text+proxied.Log))
}

func (c *comparison) isKnown(name string) bool {
	return c.differing[name] <= c.known[caseID{c.name, name}].maxLines
}

// report prints the suite's figures, and returns the number of differences that are not known.
func (c *comparison) report() (unexpected int) {
	if len(c.selected) == 0 {
		return 0
	}
	fmt.Printf("%s: %d of %d match (%s)\n", c.name, len(c.selected)-len(c.differing), len(c.selected), c.took.Round(time.Second))
	for _, name := range c.selected {
		known, listed := c.known[caseID{c.name, name}]
		lines, differs := c.differing[name]
		switch {
		case differs && c.isKnown(name):
			fmt.Printf("  known    %s (%d lines): %s\n", name, lines, known.reason)
		case differs:
			unexpected++
			fmt.Printf("  DIFFERS  %s (%d lines)\n", name, lines)
		case listed:
			fmt.Printf("  matches  %s, though known.txt lists it\n", name)
		case !c.direct[name].Passed:
			fmt.Printf("  matches  %s, which does not pass on either route\n", name)
		case slices.Contains(c.retried, name):
			fmt.Printf("  matches  %s, but only when tried again by itself\n", name)
		}
	}
	return unexpected
}

// diff gives the unified diff of two outputs, and the number of lines that it adds or removes.
func diff(direct, proxied []byte) (text string, lines int, err error) {
	dir, err := os.MkdirTemp("", "writegate-diff-")
	if err != nil {
		return "", 0, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	err = errors.Join(os.WriteFile(filepath.Join(dir, "direct"), direct, 0o600), os.WriteFile(filepath.Join(dir, "proxied"), proxied, 0o600))
	if err != nil {
		return "", 0, err
	}
	cmd := exec.Command("diff", "--text", "--unified", "direct", "proxied")
	cmd.Dir = dir
	output, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != 1 {
		return "", 0, errors.Join(errors.New("diff found no difference, or could not run"), err)
	}
	const headerLines = 2
	for _, line := range strings.Split(string(output), "\n")[headerLines:] {
		if strings.HasPrefix(line, "+") || strings.HasPrefix(line, "-") {
			lines++
		}
	}
	return string(output), lines, nil
}

func writeFile(path string, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return renameio.WriteFile(path, text, 0o644)
}
