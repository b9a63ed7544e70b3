package faults

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/store"
	"writegate/internal/store/sqlite"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

const firstRelease = "../../internal/store/sqlite/testdata/v1"

// copyID gives each copy of the first release's log ids of its own.
func copyID(id string, n int) string { return fmt.Sprintf("%s%06d", id[:6], n) }

// growFirstRelease writes a chain that repeats the first release's, in its format.
func growFirstRelease(t *testing.T, stateDir string, copies int) {
	sample, err := os.ReadFile(filepath.Join(firstRelease, audit.ChainFile))
	require.NoError(t, err)
	fields := regexp.MustCompile(`(?m)^(.*?"id":")(\w+)(".*),"seq":\d+(,"open":\d+),`).FindAllStringSubmatch(string(sample), -1)
	var chain bytes.Buffer
	seq, hash := 0, ""
	for n := range copies {
		start := chain.Len()
		for _, f := range fields {
			seq++
			rest := strings.Replace(f[3], `"statements_at":450`, fmt.Sprintf(`"statements_at":%d`, start), 1)
			line := fmt.Sprintf(`%s%s%s,"seq":%d%s,"prev":%q`, f[1], copyID(f[2], n), rest, seq, f[4], hash)
			hash = fmt.Sprintf("%x", sha256.Sum256([]byte(line)))
			fmt.Fprintf(&chain, "%s,\"hash\":%q}\n", line, hash)
			if f[2] != fields[1][2] {
				start = chain.Len() // the line with the long text comes next
			}
		}
	}
	require.NoError(t, os.RemoveAll(stateDir))
	require.NoError(t, os.Mkdir(stateDir, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(stateDir, audit.ChainFile), chain.Bytes(), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(stateDir, audit.HeadFile), fmt.Appendf(nil, `{"v":1,"seq":%d,"hash":%q}`, seq, hash), 0o600))
}

func TestFaultKilledDuringImport(t *testing.T) {
	p := lab.Start(t, classify.Postgres)
	p.Stop(t)
	copies := length(1200, 20_000)
	growFirstRelease(t, p.StateDir, copies)

	random := rand.New(rand.NewPCG(12, 12))
	kills := length(6, 40)
	for kill := range kills {
		require.NoError(t, p.Begin())
		lab.Until(t, "the store's file", func() bool {
			_, err := os.Stat(filepath.Join(p.StateDir, sqlite.FileName))
			return err == nil
		})
		time.Sleep(time.Duration(random.Int64N(int64(kill+1) * int64(150*time.Millisecond))))
		p.Kill()
	}
	t.Logf("%d kills; %d starts had more than a batch to import", kills, strings.Count(p.Process.Log(), "indexing the activity log"))
	began := time.Now()
	require.NoError(t, p.Launch())
	t.Logf("the last start took %s", time.Since(began))
	requireReads(t, p.Connect(t))
	began = time.Now()
	assert.Contains(t, p.Run(t, "activity", "--verify"), "agrees")
	t.Logf("verifying took %s", time.Since(began))
	p.Stop(t)

	text, err := os.ReadFile(firstRelease + ".json")
	require.NoError(t, err)
	var entries []activity.Entry
	require.NoError(t, json.Unmarshal(text, &entries))
	requests, err := sqlite.OpenCopy(t.Context(), p.StateDir)
	require.NoError(t, err)
	defer requests.Close()
	checked := 0
	for _, sample := range entries {
		if sample.Kind == classify.Read && !sample.Action {
			continue
		}
		for n := range copies {
			want := sample
			want.ID = copyID(sample.ID, n)
			got, err := store.Get(t.Context(), requests, want.ID)
			require.NoError(t, err, want.ID)
			if want.Status == activity.Pending {
				want.Status, want.Error = activity.Withdrawn, got.Error
			}
			wantJSON, _ := json.Marshal(want.Stored())
			gotJSON, _ := json.Marshal(got.Stored())
			require.Equal(t, string(wantJSON), string(gotJSON))
			checked++
		}
	}
	assert.Equal(t, 4*copies, checked)
}

func TestPermitByModeCostsOneSync(t *testing.T) {
	p := lab.Start(t, classify.Postgres, lab.Set("undo.keep", "0s")) // kept rows have a sync of their own
	p.Stop(t)
	trace := filepath.Join(p.Dir, "syncs")
	p.Wrapper = []string{testdb.Program(t, "strace"), "-D", "-f", "-y", "--seccomp-bpf", "-e", "trace=fsync,fdatasync", "-o", trace}
	require.NoError(t, p.Launch())
	p.Unlock(t, "--mode", "full-access")
	agent := p.Connect(t)
	syncs := func() (chain, others int) {
		text, err := os.ReadFile(trace)
		require.NoError(t, err)
		chain = bytes.Count(text, []byte(audit.ChainFile+">"))
		return chain, bytes.Count(text, []byte("sync(")) - chain
	}

	const permits = 200
	began := time.Now()
	chainBefore, othersBefore := syncs()
	for range permits {
		agent.Exec(t, insertNote, "by mode")
	}
	chain, others := syncs()
	chain, others = chain-chainBefore, others-othersBefore
	t.Logf("%d permits: %d syncs of the chain, %d of other files", permits, chain, others)
	// Outcomes are synced in the background five times a second, and SQLite syncs at its checkpoints.
	background := int(time.Since(began)/(200*time.Millisecond)) + 2
	assert.GreaterOrEqual(t, chain, permits)
	assert.LessOrEqual(t, chain, permits+background)
	assert.Less(t, others, permits/5)
}
