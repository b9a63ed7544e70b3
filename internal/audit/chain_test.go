package audit

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/fulldisk"
)

var quiet = slog.New(slog.DiscardHandler)

func open(t testing.TB, dir string) *Trail {
	l, err := Open(dir, quiet)
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func write(sql string) *activity.Entry {
	return &activity.Entry{
		ID: activity.NewID(), Time: time.Now().UTC(), Connection: "shop", Agent: "coder", Kind: classify.Edit, Tool: "UPDATE",
		Status: activity.Refused, Statements: []activity.Statement{{SQL: sql, Params: []*string{}}},
	}
}

// add appends and syncs a record for each text.
func add(t testing.TB, l *Trail, texts ...string) {
	for _, sql := range texts {
		receipt, err := l.Chain.Append(write(sql), false)
		if assert.NoError(t, err) {
			assert.NoError(t, receipt.Sync())
		}
	}
}

func replayed(t testing.TB, dir string, after uint64) (texts []string) {
	require.NoError(t, Replay(dir, after, func(r *Record) error {
		texts = append(texts, r.Entry.Statements[0].SQL)
		return nil
	}))
	return texts
}

func contents(t testing.TB, dir, name string) []byte {
	text, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	return text
}

func replace(t testing.TB, dir, name string, text []byte) {
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
}

func requireValid(t testing.TB, dir string) Report {
	report, err := Verify(dir)
	require.NoError(t, err)
	return report
}

func TestLongTextsSurviveBeingWrittenInChunks(t *testing.T) {
	dir, entry := t.TempDir(), write("short")
	long := func(of string) string { return strings.Repeat(of, 32<<10) }
	entry.Original = []activity.Statement{{SQL: long("original"), Params: []*string{}}}
	entry.Statements = append(entry.Statements,
		activity.Statement{SQL: long("楓😀\"\x01"), Params: []*string{nil, new("short"), new(long("\\é\n"))}, Body: long("body")})
	_, err := open(t, dir).Chain.Append(entry, false)
	require.NoError(t, err)
	var got []activity.Entry
	require.NoError(t, Replay(dir, 0, func(r *Record) error { got = append(got, r.Entry); return nil }))
	assert.True(t, assert.ObjectsAreEqual([]activity.Entry{*entry}, got))
	requireValid(t, dir)
}

func TestConcurrentAppendsKeepTheChain(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir)
	var writers sync.WaitGroup
	for range 16 {
		writers.Go(func() { add(t, l, slices.Repeat([]string{"x"}, 10)...) })
	}
	writers.Wait()
	assert.EqualValues(t, 160, requireValid(t, dir).Records)
	assert.EqualValues(t, 160, LastRecord(dir))
	assert.Len(t, replayed(t, dir, 150), 10)
	_, err := Open(dir, quiet)
	require.ErrorContains(t, err, "another writegate")
	require.NoError(t, l.Close())
	_, err = l.Chain.Append(write("x"), false)
	assert.Error(t, err)
}

func TestCrashAtAnyByteOfTheLastLine(t *testing.T) {
	source := t.TempDir()
	l := open(t, source)
	add(t, l, "first")
	head, start := contents(t, source, HeadFile), len(contents(t, source, ChainFile))
	add(t, l, "second")
	whole := contents(t, source, ChainFile)

	for _, length := range []int{start + 1, start + 100, len(whole) - 70, len(whole) - 2, len(whole) - 1} {
		dir := t.TempDir()
		replace(t, dir, HeadFile, head)
		replace(t, dir, ChainFile, whole[:length])
		requireValid(t, dir)
		add(t, open(t, dir), "next")
		requireValid(t, dir)
		aside, err := filepath.Glob(filepath.Join(dir, "activity.torn-*"))
		require.NoError(t, err)
		if length == len(whole)-1 {
			assert.Empty(t, aside, "only the newline was missing")
			assert.Equal(t, []string{"first", "second", "next"}, replayed(t, dir, 0))
			continue
		}
		require.Len(t, aside, 1)
		assert.Equal(t, whole[start:length], contents(t, "", aside[0]))
		assert.Equal(t, []string{"first", "next"}, replayed(t, dir, 0))
	}
}

func TestFullDiskLeavesTheChainAsItWas(t *testing.T) {
	fulldisk.Test(t, func(limit fulldisk.Limit) {
		dir := t.TempDir()
		l := open(t, dir)
		add(t, l, "before")
		limit(len(contents(t, dir, ChainFile))+50, func() {
			_, err := l.Chain.Append(write("refused"), false)
			require.EqualError(t, err, "the activity log cannot be written: file too large")
		})
		require.NoError(t, l.Close())
		replace(t, dir, ChainFile, append(contents(t, dir, ChainFile), `{"v":1,"log`...))
		limit(0, func() { l = open(t, dir) })
		add(t, l, "after")
		requireValid(t, dir)
		assert.Equal(t, []string{"before", "after"}, replayed(t, dir, 0))
	})
}

func TestNothingIsWrittenToAFileThatIsGone(t *testing.T) {
	for name, meddle := range map[string]func(path string) error{
		"deleted":   os.Remove,
		"truncated": func(path string) error { return os.Truncate(path, 0) },
		"moved":     func(path string) error { return os.Rename(path, path+".old") },
	} {
		dir := t.TempDir()
		l := open(t, dir)
		add(t, l, "before")
		require.NoError(t, meddle(filepath.Join(dir, ChainFile)))
		add(t, l, "after")
		assert.Equal(t, []string{"after"}, replayed(t, dir, 0), name)
		_, err := Verify(dir)
		require.ErrorContains(t, err, "line 1: record 2 is here in place of 1", name)

		require.NoError(t, os.RemoveAll(dir))
		_, err = l.Chain.Append(write("x"), false)
		require.ErrorContains(t, err, "no such file or directory")
	}
}

func TestDamagedLineHidesNoOther(t *testing.T) {
	dir, lines := fiveRecords(t)
	replace(t, dir, ChainFile, slices.Concat(lines[0], lines[1][:300], []byte("\njunk\n\n"), lines[2], lines[3][:200]))
	assert.Len(t, replayed(t, dir, 0), 2)
}

func TestNewerFormatIsLeftAlone(t *testing.T) {
	dir, text := t.TempDir(), []byte(`{"v":2,"id":"a"}`+"\n")
	replace(t, dir, ChainFile, text)
	_, err := Open(dir, quiet)
	require.ErrorIs(t, err, ErrNewer)
	require.ErrorIs(t, Replay(dir, 0, nil), ErrNewer)
	assert.Equal(t, text, contents(t, dir, ChainFile))
}
