package activity

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/fulldisk"
)

var (
	quiet     = slog.New(slog.DiscardHandler)
	coder     = Source{Connection: "shop", Agent: "coder", Dialect: classify.Postgres, Session: 7, Client: "127.0.0.1:5000", Database: "shop"}
	selection = &classify.Verdict{Statements: []classify.Statement{{Verb: "SELECT"}}}
)

func open(t testing.TB, dir string) *Log {
	l, err := Open(dir, quiet)
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func write(sql string, status Status) Entry {
	return Entry{
		ID: NewID(), Time: time.Now().UTC(), Connection: "shop", Agent: "coder", Kind: classify.Edit, Tool: "UPDATE",
		Status: status, Statements: []Statement{{SQL: sql, Params: []*string{}}},
	}
}

func read(sql string) *engine.Read {
	return &engine.Read{SQL: []byte(sql), Verdict: selection, Started: time.Now()}
}

// advance appends e in each of the states.
func advance(t testing.TB, l *Log, e Entry, states ...Status) Entry {
	for _, e.Status = range states {
		require.NoError(t, l.Append(e, false))
	}
	return e
}

func all(t testing.TB, l *Log) []Entry {
	entries, err := l.Query(Filter{Limit: 1 << 20})
	require.NoError(t, err)
	return entries
}

func get(t testing.TB, l *Log, id string) Entry {
	e, err := l.Get(id)
	require.NoError(t, err)
	return e
}

func contents(t testing.TB, dir, name string) []byte {
	text, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	return text
}

func replace(t testing.TB, dir, name string, text []byte) {
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
}

func requireValid(t testing.TB, l *Log) Report {
	report, err := l.Verify()
	require.NoError(t, err)
	return report
}

func TestWhatOnlyACardMayShowIsNeverWritten(t *testing.T) {
	l := open(t, t.TempDir())
	e := write("UPDATE t SET a = '<\xff>'", Pending)
	e.Editable, e.Rules = "private", []string{"private"}
	e.Statements[0].Params = []*string{nil, new("\xfe")}
	e.Statements[0].Impact = &Impact{Rows: new(int64(3)), Sample: &Sample{Columns: []string{"private"}}}
	e.Original = e.Statements
	require.NoError(t, l.Append(e, true))

	assert.NotContains(t, string(contents(t, l.dir, ChainFile)), "private")
	assert.Equal(t, []Statement{{SQL: `UPDATE t SET a = '<\xff>'`, Params: []*string{nil, new(`\xfe`)}, Impact: &Impact{Rows: new(int64(3))}}},
		get(t, l, e.ID).Statements)
	assert.NotNil(t, e.Statements[0].Impact.Sample, "the caller's card is unchanged")
}

func TestLongTextIsWrittenOnce(t *testing.T) {
	l := open(t, t.TempDir())
	long, edited := strings.Repeat("x", 1<<20), strings.Repeat("y", 1<<20)
	e := advance(t, l, write(long, ""), Pending)
	advance(t, l, write("other", ""), Refused)
	e.Statements = []Statement{{SQL: long, Params: []*string{}, Impact: &Impact{Note: "later"}}}
	e = advance(t, l, e, Running, Succeeded, Succeeded)
	assert.Equal(t, 1, bytes.Count(contents(t, l.dir, ChainFile), []byte(long)))
	assert.True(t, assert.ObjectsAreEqual(e.Statements, get(t, l, e.ID).Statements))

	e.Original, e.Statements = e.Statements, []Statement{{SQL: edited, Params: []*string{nil}}}
	e = advance(t, l, e, Running, Succeeded)
	got := get(t, l, e.ID)
	assert.True(t, assert.ObjectsAreEqual(e.Statements, got.Statements) && assert.ObjectsAreEqual(e.Original, got.Original))
	assert.Equal(t, 1, bytes.Count(contents(t, l.dir, ChainFile), []byte(edited)))
	requireValid(t, l)
}

func TestConcurrentAppendsKeepTheChain(t *testing.T) {
	l := open(t, t.TempDir())
	var writers sync.WaitGroup
	for range 16 {
		writers.Go(func() {
			for i := range 20 {
				assert.NoError(t, l.Append(write("x", Succeeded), i%2 == 0))
				l.Reads(coder).Record(read("SELECT 1"), 0)
			}
		})
	}
	writers.Wait()
	assert.EqualValues(t, 320, requireValid(t, l).Records)
	assert.Len(t, all(t, l), 640)
	require.NoError(t, l.Close())
	assert.Error(t, l.Append(write("x", Running), true))
}

func TestRestartEndsWhatWasOpen(t *testing.T) {
	l := open(t, t.TempDir())
	held := advance(t, l, write(strings.Repeat("x", 5000), ""), Pending)
	done := advance(t, l, write("done", ""), Pending, Running, Succeeded)
	sent := advance(t, l, write("sent", ""), Pending, Running)
	advance(t, l, write("later", ""), Refused)
	require.NoError(t, l.Close())

	l = open(t, l.dir)
	assert.Equal(t, Withdrawn, get(t, l, held.ID).Status)
	assert.Equal(t, held.Statements, get(t, l, held.ID).Statements)
	assert.Equal(t, Succeeded, get(t, l, done.ID).Status)
	assert.Equal(t, Unknown, get(t, l, sent.ID).Status)
	report := requireValid(t, l)
	require.NoError(t, l.Close())
	assert.Equal(t, report, requireValid(t, open(t, l.dir)), "a second start has nothing to end")
}

func TestCrashAtAnyByteOfTheLastLine(t *testing.T) {
	l := open(t, t.TempDir())
	first := write("first", Pending)
	require.NoError(t, l.Append(first, true))
	head, start := contents(t, l.dir, HeadFile), len(contents(t, l.dir, ChainFile))
	advance(t, l, first, Running)
	whole := contents(t, l.dir, ChainFile)

	for _, length := range []int{start + 1, start + 100, len(whole) - 70, len(whole) - 2, len(whole) - 1} {
		dir := t.TempDir()
		replace(t, dir, HeadFile, head)
		replace(t, dir, ChainFile, whole[:length])
		_, err := Verify(dir)
		require.NoError(t, err)
		l := open(t, dir)
		requireValid(t, l)
		aside, err := filepath.Glob(filepath.Join(dir, "activity.torn-*"))
		require.NoError(t, err)
		if length == len(whole)-1 {
			assert.Empty(t, aside, "only the newline was missing")
			assert.Equal(t, Unknown, get(t, l, first.ID).Status)
			continue
		}
		require.Len(t, aside, 1)
		assert.Equal(t, whole[start:length], contents(t, "", aside[0]))
		assert.Equal(t, Withdrawn, get(t, l, first.ID).Status)
	}
}

func TestFullDiskRefusesAndRecovers(t *testing.T) {
	fulldisk.Test(t, func(limit fulldisk.Limit) {
		l := open(t, t.TempDir())
		ran, refused := advance(t, l, write("ran", ""), Running), write("refused", Running)
		limit(len(contents(t, l.dir, ChainFile))+50, func() {
			err := l.Append(refused, true)
			require.EqualError(t, err, "the activity log cannot be written: file too large")
			assert.Equal(t, err.Error(), l.Health().Err.Error())
			ran.Status = Succeeded
			require.Error(t, l.Append(ran, false))
			assert.EqualValues(t, 1, requireValid(t, l).Records)
		})
		require.Eventually(t, func() bool { return l.Health().Err == nil }, 10*time.Second, 10*time.Millisecond)
		requireValid(t, l)
		entries := all(t, l)
		require.Len(t, entries, 2, "the refused write is not recorded as running")
		assert.Equal(t, Succeeded, entries[0].Status)
		assert.True(t, entries[1].Action)
		assert.Contains(t, entries[1].Error, "file too large")
	})
}

func TestOpensOnAFullDisk(t *testing.T) {
	fulldisk.Test(t, func(limit fulldisk.Limit) {
		l := open(t, t.TempDir())
		held := advance(t, l, write("held", ""), Pending)
		require.NoError(t, l.Close())
		replace(t, l.dir, ChainFile, append(contents(t, l.dir, ChainFile), `{"v":1,"log`...))
		limit(0, func() {
			l = open(t, l.dir)
			require.Error(t, l.Health().Err)
		})
		requireValid(t, l)
		require.NoError(t, l.Health().Err)
		assert.Equal(t, Withdrawn, get(t, l, held.ID).Status)
	})
}

func TestNothingIsWrittenToAFileThatIsGone(t *testing.T) {
	for name, meddle := range map[string]func(path string) error{
		"deleted":   os.Remove,
		"truncated": func(path string) error { return os.Truncate(path, 0) },
		"moved":     func(path string) error { return os.Rename(path, path+".old") },
	} {
		l := open(t, t.TempDir())
		e := advance(t, l, write(strings.Repeat("x", 5000), ""), Pending)
		require.NoError(t, meddle(filepath.Join(l.dir, ChainFile)))
		e = advance(t, l, e, Running)
		assert.Equal(t, e.Statements, get(t, l, e.ID).Statements, name)
		_, err := l.Verify()
		require.ErrorContains(t, err, "line 1: record 2 is here in place of 1", name)

		require.NoError(t, os.RemoveAll(l.dir))
		require.ErrorContains(t, l.Append(e, true), "no such file or directory")
	}
}

func TestNewerFormatIsLeftAlone(t *testing.T) {
	dir, text := t.TempDir(), []byte(`{"v":2,"id":"a"}`+"\n")
	replace(t, dir, ChainFile, text)
	_, err := Open(dir, quiet)
	require.ErrorIs(t, err, errNewer)
	_, err = Query(dir, Filter{})
	require.ErrorIs(t, err, errNewer)
	assert.Equal(t, text, contents(t, dir, ChainFile))
}

func TestVersion1AlwaysOpens(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	entries, err := Query(dir, Filter{})
	require.NoError(t, err)
	text, err := marshal(entries)
	require.NoError(t, err)
	assert.JSONEq(t, string(contents(t, "testdata", "v1.json")), string(text))

	l := open(t, dir)
	assert.EqualValues(t, 7, requireValid(t, l).Records)
	assert.Equal(t, Withdrawn, all(t, l)[len(entries)-1].Status)
}

func TestIDsDifferFromTheStart(t *testing.T) {
	ids, prefixes := map[string]bool{}, map[string]bool{}
	for range 100_000 {
		id := NewID()
		ids[id], prefixes[id[:2]] = true, true
	}
	assert.Len(t, ids, 100_000)
	assert.Len(t, prefixes, 32*32)
}
