package audit

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/fulldisk"
)

var (
	coder     = Source{Connection: "shop", Agent: "coder", Dialect: classify.Postgres, Session: 7, Client: "127.0.0.1:5000", Database: "shop"}
	selection = &classify.Verdict{Statements: []classify.Statement{{Verb: "SELECT"}}}
)

func read(sql string) *engine.Read {
	return &engine.Read{SQL: []byte(sql), Verdict: selection, Started: time.Now()}
}

func newestReads(t *testing.T, l *Trail, limit int) (entries []activity.Entry) {
	files, err := l.OpenReads()
	require.NoError(t, err)
	defer files.Close()
	found, err := files.Find(activity.Filter{Limit: limit})
	require.NoError(t, err)
	for _, ref := range found {
		entry, err := ref.Load()
		if !errors.Is(err, ErrDamaged) {
			require.NoError(t, err)
			entries = append(entries, entry)
		}
	}
	return entries
}

func TestFollowerThatFallsBehindIsDropped(t *testing.T) {
	l := open(t, t.TempDir())
	entries := l.FollowReads(t.Context(), activity.Filter{})
	for range maxBacklog + 10 {
		l.Reads(coder).Record(read("SELECT 1"), 0)
		l.reads.flush()
	}
	delivered := 0
	for range entries {
		delivered++
	}
	assert.Less(t, delivered, maxBacklog)
}

func recorded(t *testing.T, r *engine.Read) activity.Entry {
	l := open(t, t.TempDir())
	l.Reads(coder).Record(r, 1234*time.Microsecond)
	entries := newestReads(t, l, 100)
	require.Len(t, entries, 1)
	return entries[0]
}

func TestReadIsRecordedWhole(t *testing.T) {
	const sql = "SELECT \"é\",\n\t'\\\x01' /*speaker='data%20analyst',tokens='420'*/"
	output := &engine.Table{Columns: []string{"a"}, Rows: [][]*string{{nil}}}
	started := time.Date(2027, 1, 4, 10, 15, 0, 7000, time.UTC)
	got := recorded(t, &engine.Read{
		SQL: []byte(sql), Verdict: selection, Params: [][]byte{nil, {}, []byte("a\xff")}, Started: started,
		Result: engine.Result{Rows: 5, Error: "boom", Output: output},
	})
	assert.Equal(t, activity.Entry{
		ID: got.ID, Time: started, Connection: "shop", Agent: "coder", Kind: classify.Read, Tool: "SELECT", Status: activity.Failed,
		Statements: []activity.Statement{{SQL: sql, Params: []*string{nil, new(""), new(`a\xff`)}}},
		Rows:       new(int64(5)), DurationMS: 1.234, Error: "boom", Speaker: "data analyst", Tokens: new(int64(420)),
		Dialect: classify.Postgres, Session: 7, Client: "127.0.0.1:5000", Database: "shop", Output: output,
	}, got)
}

func TestMaskedReadHidesItsValues(t *testing.T) {
	r := read("SELECT f('hunter2', $1)")
	r.Verdict, r.Params = &classify.Verdict{Masked: "SELECT f('***', $1)"}, [][]byte{[]byte("hunter2")}
	r.Error = "syntax error near 'hunter2'"
	got := recorded(t, r)
	assert.Equal(t, []activity.Statement{{SQL: "SELECT f('***', $1)", Params: []*string{new(activity.HiddenValue)}}}, got.Statements)
	assert.Equal(t, activity.Failed, got.Status)
	assert.NotContains(t, got.Error, "hunter2")
}

func TestHugeReadIsCutAndMarked(t *testing.T) {
	huge := strings.Repeat("日", maxReadBytes)
	got := recorded(t, read(huge))
	assert.True(t, got.Truncated)
	assert.True(t, strings.HasPrefix(huge, got.Statements[0].SQL))
	assert.Len(t, got.Statements[0].SQL, maxReadBytes-1)

	r := read("SELECT $1, $2")
	r.Params = [][]byte{[]byte(huge), []byte(huge)}
	got = recorded(t, r)
	assert.True(t, got.Truncated)
	assert.LessOrEqual(t, activity.TextBytes(got.Statements), maxReadBytes+len(r.SQL))
}

func TestRecordDoesNotAllocate(t *testing.T) {
	recorder, r := open(t, t.TempDir()).Reads(coder), read("SELECT $1 /*speaker='a%20b',tokens='420'*/")
	r.Params = [][]byte{[]byte("1")}
	r.Verdict = &classify.Verdict{Statements: []classify.Statement{{Verb: "SELECT", Reached: []string{"orders", strings.Repeat("long", 15)}}}}
	assert.Zero(t, testing.AllocsPerRun(1000, func() { recorder.Record(r, time.Millisecond) }))
}

func TestReadsAreDroppedAndCountedOnAFullDisk(t *testing.T) {
	fulldisk.Test(t, func(limit fulldisk.Limit) {
		l := open(t, t.TempDir())
		recorder := l.Reads(coder)
		limit(1000, func() {
			for range 10 {
				recorder.Record(read("SELECT 1"), 0)
			}
			l.reads.flush()
		})
		kept := len(newestReads(t, l, 100))
		require.Positive(t, kept)
		require.Less(t, kept, 10)
		assert.Equal(t, map[string]uint64{"shop": uint64(10 - kept)}, l.DroppedReads())

		recorder.Record(read("SELECT 2"), 0)
		assert.Len(t, newestReads(t, l, 100), kept+1, "the torn line does not swallow the next")
	})
}

func TestStalledDiskNeverBlocksARead(t *testing.T) {
	l := open(t, t.TempDir())
	recorder, r := l.Reads(coder), read(strings.Repeat("x", maxReadBytes))
	l.reads.flushing.Lock()
	defer l.reads.flushing.Unlock()
	for range maxBatchBytes/maxReadBytes + 10 {
		recorder.Record(r, 0)
	}
	assert.GreaterOrEqual(t, l.DroppedReads()["shop"], uint64(10))
}

func TestQuerySpansRotatedFiles(t *testing.T) {
	l := open(t, t.TempDir())
	for _, sql := range []string{"a", "b", "c"} {
		l.Reads(coder).Record(read(sql), 0)
		l.reads.flush()
		require.NoError(t, l.reads.file.Rotate())
		time.Sleep(2 * time.Millisecond) // A rotated file is named by the millisecond.
	}
	rotated, err := filepath.Glob(filepath.Join(l.Chain.dir, "reads-*"))
	require.NoError(t, err)
	require.Len(t, rotated, 3)
	entries := newestReads(t, l, 2)
	require.Len(t, entries, 2)
	assert.Equal(t, []string{"c", "b"}, []string{entries[0].Statements[0].SQL, entries[1].Statements[0].SQL})
}

func FuzzReadText(f *testing.F) {
	f.Add("/*speaker='a%2',tokens='1'*/ \"\\\x00\xe2\x80 é /*/")
	f.Fuzz(func(t *testing.T, text string) {
		var back string
		require.NoError(t, json.Unmarshal(appendString(nil, []byte(text)), &back))
		require.Equal(t, activity.ValidText(text), back)
		var claim classify.Claim
		claim.Read([]byte(text))
		speaker := string(claim.Speaker())
		require.Equal(t, activity.ValidText(speaker), speaker)
	})
}
