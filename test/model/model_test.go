// Package model checks the lifted state. Seeded histories of agents' requests and operators' actions
// run through the real binary, and three accounts of each write must then agree: the rows in the
// database, what the client was told, and the activity log.
//
// A new kind of write is a row of writeKinds, a new event is a row of steps, and a new rule is a
// function in checks_test.go.
//
// WRITEGATE_LONG=1 runs it at full length. The flags -model.seed and -model.histories choose others.
package model

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify"
	"writegate/test/lab"
)

var (
	firstSeed = flag.Uint64("model.seed", 1, "the seed of the first history")
	histories = flag.Uint64("model.histories", 0, "how many histories to run on each server")
	lag       = flag.Duration("model.lag", lab.Patience/3, "how long the log may disagree before that is a fault")
)

const (
	quickHistories = 25
	longHistories  = 400
	// maxFailures ends a run early, since one fault fails many histories.
	maxFailures = 5
)

func TestMain(m *testing.M) { lab.Main(m) }

func historyCount() uint64 {
	switch {
	case *histories > 0:
		return *histories
	case os.Getenv("WRITEGATE_LONG") == "1":
		return longHistories
	}
	return quickHistories
}

func TestModel(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		for _, statement := range schema[dialect] {
			p.DB.Exec(t, statement)
		}
		seen, failures := tally{}, 0
		for seed := *firstSeed; seed < *firstSeed+historyCount() && failures < maxFailures; seed++ {
			if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { newHistory(t, p, seed, seen).run() }) {
				failures++
			}
		}
		t.Log(seen)
		if historyCount() >= quickHistories && failures == 0 {
			for _, event := range []string{
				"outcome committed", "outcome rolled_back", "outcome partial", "status succeeded", "status failed",
				"status refused", "status rejected", "status expired", "status withdrawn",
			} {
				assert.Positive(t, seen[event], "no history reached %q", event)
			}
		}
	})
}

// tally counts what the histories reached.
type tally map[string]int

func (t tally) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(t)) {
		parts = append(parts, fmt.Sprintf("%s: %d", name, t[name]))
	}
	return strings.Join(parts, ", ")
}
