package accessfile

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"writegate/classify"
	"writegate/internal/fulldisk"

	"writegate/locks"
)

func golden(t testing.TB) string {
	text, err := os.ReadFile("testdata/access-v1.json")
	require.NoError(t, err)
	return string(text)
}

func withText(t testing.TB, text string) *File {
	f := Open(t.TempDir())
	require.NoError(t, os.WriteFile(f.path, []byte(text), 0o600))
	return f
}

func restarted(f *File) *File { return Open(filepath.Dir(f.path)) }

func TestStartsLockedAndKeepsChangesAcrossRestarts(t *testing.T) {
	f := Open(t.TempDir())
	assert.Equal(t, locks.Access{Locked: true, Mode: locks.Supervised}, f.Access("shop"))

	until := time.Now().Add(time.Hour).UTC().Truncate(time.Second)
	rule := locks.Rule{Mode: locks.FullAccess, Agent: "coder", Statement: "VACUUM", Exact: true}.Identified()
	require.NoError(t, f.Unlock("shop", locks.Supervised, until))
	require.NoError(t, f.SetMode("shop", locks.FullAccess))
	require.NoError(t, f.AddRules("shop", rule, rule))
	assert.Equal(t, locks.Access{Until: &until, Mode: locks.FullAccess, Rules: []locks.Rule{rule}}, restarted(f).Access("shop"))
	assert.True(t, f.Access("blog").Locked)

	require.NoError(t, f.Lock("shop", "blog"))
	require.NoError(t, f.SetMode("shop", locks.Supervised))
	assert.Equal(t, locks.Access{Locked: true, Mode: locks.Supervised, Rules: []locks.Rule{rule}}, restarted(f).Access("shop"))

	removed, err := f.RemoveRule("shop", rule.ID)
	require.NoError(t, err)
	assert.Equal(t, rule, removed)
	_, err = f.RemoveRule("shop", rule.ID)
	require.ErrorIs(t, err, locks.ErrNoRule)

	require.Error(t, f.AddRules("shop", rule, locks.Rule{Mode: locks.Supervised, Agent: "coder", Statement: "\xff"}))
	assert.Empty(t, f.Access("shop").Rules, "all of the rules or none")
	info, err := os.Stat(f.path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
}

func TestLockComesBackAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := Open(t.TempDir())
		require.NoError(t, f.Unlock("shop", locks.FullAccess, time.Now().Add(time.Hour)))
		time.Sleep(time.Hour - time.Millisecond)
		assert.False(t, f.Access("shop").Locked)
		time.Sleep(time.Millisecond)
		assert.Equal(t, locks.Access{Locked: true, Expired: true, Mode: locks.FullAccess}, f.Access("shop"))
	})
}

func TestVersion1WrittenByHand(t *testing.T) {
	clean := golden(t)
	want := withText(t, clean).Access("shop")
	require.Len(t, want.Rules, 2)
	write := locks.Write{Agent: "coder", Database: "shop", SearchPath: "public", Kind: classify.Edit, SQL: "UPDATE orders SET status = 'paid' WHERE id = 3"}
	shape := func(sql string) locks.Shape {
		return locks.Shape{Pattern: regexp.MustCompile(`\$?\d+|'[^']*'`).ReplaceAllString(sql, "?")}
	}
	write.Shape = shape(write.SQL)
	rule, ok := want.Match(write, shape, 1000)
	assert.True(t, ok)
	assert.Equal(t, "6b1696dc10", rule.ID, "ids must not change between releases")

	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for _, text := range []string{
		"\ufeff" + clean, wide, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "  ", "\t"),
		strings.Replace(clean, `"mode": "supervised"`, `"mode": "anything-goes"`, 1),
		strings.Replace(clean, `"mode": "supervised",`, "", 1),
	} {
		assert.Equal(t, want, withText(t, text).Access("shop"))
	}
	assert.Equal(t, locks.Access{Mode: locks.Supervised}, withText(t, `{"version":1,"connections":{"shop":{"locked":false}}}`).Access("shop"))
}

func TestMalformedMeansLocked(t *testing.T) {
	clean := golden(t)
	swap := func(old, with string) string { return strings.Replace(clean, old, with, 1) }
	for text, want := range map[string]string{
		"":                                   "it is empty",
		"[]":                                 "must be a JSON object",
		"null":                               `needs "version": 1`,
		clean[:90]:                           "line 2: not valid JSON",
		clean + "{}":                         "not valid JSON",
		swap(`"version": 1,`, ""):            `needs "version": 1`,
		swap(`: 1,`, `: 2, "more": true,`):   "from a newer writegate",
		swap(`"locked": false,`, ""):         `connection "shop" needs "locked"`,
		swap(`false`, "null"):                `connection "shop" needs "locked"`,
		swap(`false`, `"false"`):             `line 2: "connections/shop/locked" must be true or false`,
		swap(`"locked"`, `"Locked"`):         `line 2: unknown key "Locked"`,
		swap(`"until"`, `"expires"`):         `line 2: unknown key "expires"`,
		swap(`"search_path"`, `"path"`):      `line 5: unknown key "path"`,
		swap(`false`, `true,"locked":false`): `line 2: the key "locked" is repeated`,
		swap(`T10:15:00Z`, " 10:15"):         "must be a time with its zone",
		swap(`"2999-01-04T10:15:00Z"`, `""`): "must be a time with its zone",
		swap(`"supervised",`, "3,"):          "wrong type",
		swap(`"agent": "coder", `, ""):       `has a rule without an "agent"`,
	} {
		f := withText(t, clean)
		require.False(t, f.Access("shop").Locked)
		require.NoError(t, os.WriteFile(f.path, []byte(text), 0o600))
		access := f.Access("shop")
		assert.True(t, access.Locked, text)
		assert.Contains(t, access.Problem, want)
		assert.ErrorContains(t, Check(filepath.Dir(f.path)), want)
	}
}

func TestMissingOrUnreadableMeansLocked(t *testing.T) {
	f := withText(t, golden(t))
	require.False(t, f.Access("shop").Locked)
	require.NoError(t, os.Remove(f.path))
	assert.Equal(t, locks.Access{Locked: true, Mode: locks.Supervised, Problem: "access.json cannot be read: no such file or directory"}, f.Access("shop"))
	require.NoError(t, os.Mkdir(f.path, 0o700))
	assert.Equal(t, locks.Access{Locked: true, Mode: locks.Supervised, Problem: "access.json cannot be read: is a directory"}, f.Access("shop"))
}

func TestEditOfTheSameSizeAndTimeIsSeen(t *testing.T) {
	f := withText(t, golden(t))
	require.False(t, f.Access("shop").Locked)
	info, err := os.Stat(f.path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(f.path, []byte(strings.Replace(golden(t), "false", "true ", 1)), 0o600))
	require.NoError(t, os.Chtimes(f.path, info.ModTime(), info.ModTime()))
	assert.True(t, f.Access("shop").Locked)
}

func TestMalformedTextIsKept(t *testing.T) {
	broken := golden(t) + "oops"
	f := withText(t, broken)
	require.ErrorContains(t, f.SetMode("shop", locks.FullAccess), "malformed")
	require.NoError(t, f.Unlock("blog", locks.Supervised, time.Now().Add(time.Hour)))
	assert.False(t, f.Access("blog").Locked)
	assert.True(t, f.Access("shop").Locked)
	aside, err := filepath.Glob(f.path + ".broken-*")
	require.NoError(t, err)
	require.Len(t, aside, 1)
	kept, err := os.ReadFile(aside[0])
	require.NoError(t, err)
	assert.Equal(t, broken, string(kept))
}

func TestLockIsSavedOnAFullDisk(t *testing.T) {
	fulldisk.Test(t, func(limit fulldisk.Limit) {
		f := withText(t, golden(t))
		limit(len(golden(t)), func() {
			require.ErrorContains(t, f.Unlock("blog", locks.FullAccess, time.Now().Add(time.Hour)), "cannot write access.json")
			require.NoError(t, f.Lock("shop"))
		})
		access := restarted(f).Access("shop")
		assert.True(t, access.Locked)
		assert.Len(t, access.Rules, 2)
		assert.True(t, f.Access("blog").Locked)
	})
}

func TestLockHoldsWhenNothingCanBeWritten(t *testing.T) {
	fulldisk.Test(t, func(limit fulldisk.Limit) {
		f := withText(t, golden(t))
		limit(0, func() {
			require.ErrorContains(t, f.Lock("shop"), "a restart would undo it")
			require.Error(t, f.Unlock("shop", locks.FullAccess, time.Now().Add(time.Hour)))
		})
		assert.True(t, f.Access("shop").Locked)
		assert.Contains(t, f.Access("shop").Problem, "a restart would undo it")

		require.NoError(t, f.SetMode("blog", locks.FullAccess))
		assert.True(t, restarted(f).Access("shop").Locked, "the next change saves it")
		require.NoError(t, f.Unlock("shop", locks.Supervised, time.Now().Add(time.Hour)))
		assert.False(t, f.Access("shop").Locked)
	})
}

func TestConcurrentChangesAreAllKept(t *testing.T) {
	f := Open(t.TempDir())
	var changes sync.WaitGroup
	for i := range 20 {
		changes.Go(func() {
			assert.NoError(t, f.AddRules("shop", locks.Rule{Mode: locks.Supervised, Agent: "coder", Statement: fmt.Sprint(i)}))
			assert.Empty(t, f.Access("shop").Problem)
		})
	}
	changes.Wait()
	assert.Len(t, f.Access("shop").Rules, 20)
}

func BenchmarkAccess(b *testing.B) {
	f := withText(b, golden(b))
	b.ReportAllocs()
	for b.Loop() {
		f.Access("shop")
	}
}
