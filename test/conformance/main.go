// Command conformance runs tests that other projects wrote, directly and through writegate, and
// compares the results: PostgreSQL's isolation specs and regression files, and the tests of pgx and
// go-sql-driver/mysql. The proxy's lock is lifted in full-access, and every card is approved.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
)

// settings are one run's flags.
type settings struct {
	binary, cache, diffs string
	cases                *regexp.Regexp
	jobs                 int
	fresh, again         bool
}

// suites are in the order that they run in.
var suites = []struct {
	name string
	open func(context.Context, *settings) (*suite, error)
}{
	{"isolation", openIsolation},
	{"regress", openRegress},
	{"pgx", pgxDriver.open},
	{"mysql", mysqlDriver.open},
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	s := &settings{cases: regexp.MustCompile("")}
	only := flag.String("suite", "", "run one suite: isolation, regress, pgx or mysql")
	flag.TextVar(s.cases, "case", s.cases, "run the cases whose names match this `regexp`")
	flag.BoolVar(&s.again, "again", false, "run only the cases that differed when they last ran")
	flag.BoolVar(&s.fresh, "fresh", false, "run the direct side even where its result is cached")
	flag.IntVar(&s.jobs, "jobs", 6, "cases to run at once, where a suite allows it")
	flag.StringVar(&s.binary, "binary", filepath.Join(filepath.Dir(self), "writegate"), "the writegate to test")
	flag.StringVar(&s.diffs, "diffs", filepath.Join(filepath.Dir(self), "diffs"), "`directory` for the differences")
	flag.StringVar(&s.cache, "cache", fmt.Sprintf("/var/tmp/writegate-conformance-%d", os.Geteuid()),
		"`directory` for PostgreSQL's tests and the direct results; the servers' account must be able to read it")
	refusals := flag.Bool("refusals", false, "instead, count the regression files' reads that a locked connection refuses")
	flag.Parse()
	if flag.NArg() > 0 || s.jobs < 1 {
		return errors.New("give only flags, and at least 1 job; -help lists them")
	}
	for _, path := range []*string{&s.binary, &s.diffs, &s.cache} {
		if *path, err = filepath.Abs(*path); err != nil {
			return err
		}
	}
	if err := claimCache(s.cache); err != nil {
		return err
	}
	if *refusals {
		return countRefusals(ctx, s)
	}
	return compareSuites(ctx, s, *only)
}

// claimCache refuses another account's directory, because the servers load code from the cache.
func claimCache(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return fmt.Errorf("%s belongs to another account; name a directory of your own with -cache", dir)
	}
	return nil
}

func compareSuites(ctx context.Context, s *settings, only string) error {
	known, err := parseKnown(knownText)
	if err != nil {
		return err
	}
	var names []string
	for _, entry := range suites {
		names = append(names, entry.name)
	}
	if only != "" && !slices.Contains(names, only) {
		return fmt.Errorf("there is no suite %q; the suites are %v", only, names)
	}
	var ran, unexpected int
	for _, entry := range suites {
		if only != "" && only != entry.name {
			continue
		}
		suite, err := entry.open(ctx, s)
		if err != nil {
			return fmt.Errorf("%s: %w", entry.name, err)
		}
		c := &comparison{settings: s, name: entry.name, suite: suite, known: known}
		if err := c.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", entry.name, err)
		}
		ran += len(c.selected)
		unexpected += c.report()
	}
	if ran == 0 && !s.again {
		return fmt.Errorf("no case matches %s", s.cases)
	}
	if unexpected > 0 {
		return fmt.Errorf("test/conformance/known.txt does not cover %d of the differences; see %s", unexpected, s.diffs)
	}
	return nil
}
