package audit

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func fiveRecords(t *testing.T) (dir string, lines [][]byte) {
	l := open(t, t.TempDir())
	for range 5 {
		add(t, l, "UPDATE t")
	}
	require.NoError(t, l.Close())
	return l.Chain.dir, slices.Collect(bytes.Lines(contents(t, l.Chain.dir, ChainFile)))
}

func TestVerifyNamesTheFirstBadLine(t *testing.T) {
	dir, l := fiveRecords(t)
	_, foreign := fiveRecords(t)
	for want, lines := range map[string][][]byte{
		"line 2: the record does not match its hash":         {l[0], bytes.Replace(l[1], []byte("coder"), []byte("other"), 1), l[2], l[3], l[4]},
		"line 1: record 2 is here in place of 1":             l[1:],
		"line 3: record 4 is here in place of 3":             {l[0], l[1], l[3], l[4]},
		"line 2: record 3 is here in place of 2":             {l[0], l[2], l[1], l[3], l[4]},
		"line 6: record 5 is here in place of 6":             {l[0], l[1], l[2], l[3], l[4], l[4]},
		"line 2: the record does not follow":                 {l[0], foreign[1], l[2], l[3], l[4]},
		"line 2: it is not a record":                         {l[0], []byte("junk\n"), l[1], l[2], l[3], l[4]},
		"line 5: the log ends at record 4, but 5":            {l[0], l[1], l[2], l[3], l[4][:90]},
		"line 4: the log ends at record 3, but 5":            l[:3],
		"line 1: the log ends at record 0, but 5":            nil,
		"line 5: the record is not the one that " + HeadFile: foreign,
	} {
		replace(t, dir, ChainFile, bytes.Join(lines, nil))
		_, err := Verify(dir)
		var first *Break
		require.ErrorAs(t, err, &first, want)
		assert.ErrorContains(t, first, want)
	}
}

func TestVerifySeesAnyChangedByte(t *testing.T) {
	dir, lines := fiveRecords(t)
	text := bytes.Join(lines, nil)
	for i := len(text) - len(lines[4]) - 1; i < len(text); i++ {
		for _, bit := range []byte{0x01, 0x20} {
			text[i] ^= bit
			replace(t, dir, ChainFile, text)
			_, err := Verify(dir)
			require.Error(t, err, "%q", text[i-20:i+1])
			text[i] ^= bit
		}
	}
}

func TestRestartDoesNotHideACutTail(t *testing.T) {
	dir, lines := fiveRecords(t)
	replace(t, dir, ChainFile, bytes.Join(lines[:3], nil))
	l := open(t, dir)
	add(t, l, "a", "b", "c")
	_, err := Verify(dir)
	assert.EqualError(t, err, "activity.jsonl: line 4: record 6 is here in place of 4: records were removed or moved")
}

func TestVerifyWithoutAHeadOrALog(t *testing.T) {
	dir, _ := fiveRecords(t)
	require.NoError(t, os.Remove(filepath.Join(dir, HeadFile)))
	report, err := Verify(dir)
	require.NoError(t, err)
	assert.False(t, report.Anchored)
	_, err = Verify(t.TempDir())
	assert.ErrorIs(t, err, os.ErrNotExist)
}
