package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/test/lab"
)

func TestKillLeavesNoCommittedWriteWithoutItsRows(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.DB.Exec(t, "CREATE TABLE marks (id int PRIMARY KEY)")
		p.Unlock(t, "--mode", "full-access")
		random := rand.New(rand.NewPCG(1, 2))
		insert := func(id int) string { return fmt.Sprintf("INSERT INTO marks VALUES (%d)", id) }
		const writers = 3
		for round := range 3 {
			var writing sync.WaitGroup
			var answered atomic.Int64
			for writer := range writers {
				agent := p.Connect(t)
				writing.Go(func() {
					for id := (round*writers + writer) * 1000; id%1000 < 999; id++ {
						if _, err := agent.Go(insert(id)).Wait(t); err != nil {
							return
						}
						answered.Add(1)
					}
				})
			}
			lab.Until(t, "some writes", func() bool { return answered.Load() >= writers })
			time.Sleep(time.Duration(random.IntN(5000)) * time.Microsecond)
			p.Kill()
			writing.Wait()
			require.NoError(t, p.Launch())
		}

		// The kill met each writer's last write, or the one after it.
		entries, last := p.Activity(t), map[int]int{}
		for _, text := range p.DB.Column(t, "SELECT id FROM marks ORDER BY id") {
			id, err := strconv.Atoi(text)
			require.NoError(t, err)
			last[id/1000] = id
		}
		require.NotEmpty(t, last)
		for _, id := range last {
			i := slices.IndexFunc(entries, func(e activity.Entry) bool { return len(e.Statements) == 1 && e.Statements[0].SQL == insert(id) })
			require.GreaterOrEqual(t, i, 0)
			p.Undo(t, entries[i].ID)
			require.Equal(t, "0", p.DB.Value(t, fmt.Sprint("SELECT count(*) FROM marks WHERE id = ", id)))
		}
	})
}
