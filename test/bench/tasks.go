package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"writegate/internal/testdb"
	"writegate/locks"
)

const (
	taskRounds = 5
	taskTurn   = 200 * time.Millisecond
)

// size is how much a database holds, and how much is asked of it at once.
type size struct {
	name                      string
	tables, planned, recorded int
	table                     *table
}

var sizes = []*size{newSize("small", 5_000, 100, 100_000), newSize("large", 50_000, 10_000, 1_000_000)}

func newSize(name string, tables, planned, recorded int) *size {
	return &size{name, tables, planned, recorded, &table{
		title: fmt.Sprintf("An agent's tasks, with %d tables", tables),
		note: fmt.Sprintf("One client, on a server that syncs each commit. Times are medians of %d interleaved rounds of at least %s. "+
			"A plan or a script has %d statements, and a search goes through %d entries. For a task that writes, the second ratio is to a direct "+
			"durable write, or to the task's own direct time if that is longer.", taskRounds, taskTurn, planned, recorded),
		columns: []string{"Direct / writegate, ms", "Ratio", "Ratio to a write", "writegate's CPU, ms"},
	}}
}

// step does a task once. It gives the time of the part that counts.
type step func(ctx context.Context, a *agent) (time.Duration, error)

// task is something that an agent or an operator does, through writegate and, if that is possible, directly.
type task struct {
	name string
	// mode is empty for a task that needs the lock not to be lifted.
	mode            locks.Mode
	direct, proxied step
	// prepare, if not nil, runs once beforehand.
	prepare func(ctx context.Context, s *site) error
	// long says that one round is enough.
	long bool
}

func taskScenarios() (all []scenario) {
	for _, size := range sizes {
		for _, dialect := range testdb.Dialects {
			for _, t := range tasks {
				name := fmt.Sprintf("%s/%s/%s", dialect, t.name, size.name)
				all = append(all, scenario{name, size.table, func(ctx context.Context, b *bench) ([][]string, error) {
					s, err := b.site(ctx, dialect, size)
					if err != nil {
						return nil, err
					}
					row, err := t.measure(ctx, s)
					return [][]string{row}, err
				}})
			}
		}
	}
	return all
}

func (t task) measure(ctx context.Context, s *site) ([]string, error) {
	if err := s.setMode(ctx, t.mode); err != nil {
		return nil, err
	}
	if t.prepare != nil {
		if err := t.prepare(ctx, s); err != nil {
			return nil, err
		}
	}
	paths, rounds := []*path{s.proxied, s.direct}, taskRounds
	if t.direct == nil {
		paths = paths[:1]
	}
	if t.long {
		rounds = 1
	}
	var cpu float64
	var done int
	turns, err := interleave(rounds, paths, func(p *path) (float64, error) {
		if p == s.direct {
			times, err := s.repeat(ctx, p, t.direct)
			return typical(times), err
		}
		var times []float64
		used, err := p.cpuFor(func() (err error) {
			times, err = s.repeat(ctx, p, t.proxied)
			return err
		})
		cpu, done = cpu+used, done+len(times)
		return typical(times), err
	})
	if err != nil {
		return nil, err
	}
	ms := medians(turns, func(ms float64) float64 { return ms })
	row := []string{fmt.Sprintf("- / %.2f", ms[0]), "-", "-", fmt.Sprintf("%.2f", cpu*1000/float64(done))}
	if t.direct != nil {
		copy(row, versus("%.2f", []float64{ms[1], ms[0]}))
		if t.mode != "" && t.name != readInTransaction {
			row[2] = fmt.Sprintf("%.2f", ms[0]/max(ms[1], s.durableWrite))
		}
	}
	return row, nil
}

func typical(times []float64) float64 {
	if len(times) == 0 {
		return 0
	}
	return median(times)
}

// repeat does a step in a new session for one turn, and gives each time in milliseconds.
func (s *site) repeat(ctx context.Context, p *path, do step) (times []float64, err error) {
	a, err := s.connect(ctx, p)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, a.close()) }()
	for started := time.Now(); time.Since(started) < taskTurn; {
		s.serial++
		took, err := do(ctx, a)
		if err != nil {
			return nil, err
		}
		times = append(times, took.Seconds()*1000)
	}
	return times, nil
}

func timed(work func() error) (time.Duration, error) {
	started := time.Now()
	err := work()
	return time.Since(started), err
}
