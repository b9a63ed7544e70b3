// Command bench compares a direct connection, writegate and a peer that parses nothing: PgBouncer for
// PostgreSQL, HAProxy for MySQL. It starts them all on loopback, takes turns between them, and prints
// the medians as Markdown. writegate has its default settings, so its log and metrics are on.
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
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/shirou/gopsutil/v4/cpu"

	"writegate/classify"
)

// bench is one run's settings, and the servers that it has started so far.
type bench struct {
	only                 *regexp.Regexp
	rounds, seconds      int
	copyBytes, idleCount int
	binary               string
	rigs                 map[classify.Dialect]*rig
	current              *site
}

// scenario is one measurement. It gives the rows that it adds to a table.
type scenario struct {
	name  string
	table *table
	run   func(ctx context.Context, b *bench) (rows [][]string, err error)
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	b := &bench{only: regexp.MustCompile(""), rigs: map[classify.Dialect]*rig{}}
	flag.TextVar(b.only, "scenarios", b.only, "run the scenarios whose names match this `regexp`")
	flag.IntVar(&b.rounds, "rounds", 9, "turns that each path gets")
	flag.IntVar(&b.seconds, "seconds", 2, "length of a turn")
	copyMB := flag.Int("copy-mb", 1000, "size of the COPY, in megabytes")
	flag.IntVar(&b.idleCount, "idle", 2000, "number of idle sessions")
	flag.StringVar(&b.binary, "binary", filepath.Join(filepath.Dir(self), "writegate"), "the writegate to measure")
	size := flag.String("tasks", "", "run only an agent's tasks, at this `size`: small or large")
	list := flag.Bool("list", false, "name the scenarios, and run none")
	flag.Parse()
	if flag.NArg() > 0 || min(b.rounds, b.seconds, *copyMB, b.idleCount) < 1 {
		return errors.New("give only flags, with numbers of at least 1; -help lists them")
	}
	b.copyBytes = *copyMB * 1e6
	if b.binary, err = filepath.Abs(b.binary); err != nil {
		return err
	}

	scenarios := slices.Concat(loadScenarios(), copyScenarios(), idleScenarios(), classifyScenarios(), taskScenarios())
	scenarios = slices.DeleteFunc(scenarios, func(s scenario) bool {
		return !b.only.MatchString(s.name) || *size != "" && !strings.HasSuffix(s.name, "/"+*size)
	})
	if len(scenarios) == 0 {
		return fmt.Errorf("no scenario matches %s; -list names them", b.only)
	}
	if *list {
		for _, s := range scenarios {
			fmt.Println(s.name)
		}
		return nil
	}
	return b.measure(ctx, scenarios)
}

// measure prints each row as soon as it is known. A scenario that fails does not stop the others.
func (b *bench) measure(ctx context.Context, scenarios []scenario) error {
	defer b.closeSite()
	defer func() {
		for _, r := range b.rigs {
			r.close()
		}
	}()
	model := runtime.GOARCH
	if cpus, err := cpu.Info(); err == nil && len(cpus) > 0 {
		model = cpus[0].ModelName
	}
	fmt.Printf("%d cores (%s), %s, %s. Medians of %d interleaved rounds of %d s.\n",
		runtime.NumCPU(), model, runtime.GOOS, runtime.Version(), b.rounds, b.seconds)
	var open *table
	var failures error
	for _, s := range scenarios {
		rows, err := s.run(ctx, b)
		if err != nil {
			if failures = errors.Join(failures, fmt.Errorf("%s: %w", s.name, err)); ctx.Err() != nil {
				return errors.Join(ctx.Err(), failures)
			}
			continue
		}
		if s.table != open {
			open = s.table
			open.printHead()
		}
		for _, row := range rows {
			printRow(append([]string{s.name}, row...))
		}
	}
	return failures
}
