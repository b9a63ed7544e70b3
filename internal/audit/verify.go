package audit

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// maxBreaks bounds what Verify lists.
const maxBreaks = 10

// Report describes a chain.
type Report struct {
	Records uint64 `json:"records"`
	// Hash is the last record's. A copy kept elsewhere vouches for every record up to it.
	Hash string `json:"hash"`
	// Anchored says that the head file was there to check the end of the chain against.
	Anchored bool `json:"anchored"`
}

// Break is a place where the chain is not as it was written.
type Break struct {
	// Line counts from 1. For a cut tail it is the first line that is missing.
	Line int
	Why  string
}

func (b *Break) Error() string { return fmt.Sprintf("%s: line %d: %s", ChainFile, b.Line, b.Why) }

// Verify checks every record of the chain. Its error holds a *Break for each of the first few faults,
// in order. It only reads, so it works whether or not a proxy is running.
func Verify(stateDir string) (Report, error) {
	// The head is read first, since a running proxy writes it last.
	v := verifier{head: readHead(stateDir)}
	file, err := os.Open(filepath.Join(stateDir, ChainFile))
	if err == nil {
		defer func() { _ = file.Close() }()
		err = v.run(bufio.NewReaderSize(file, scanBytes))
	}
	if err != nil && (!errors.Is(err, fs.ErrNotExist) || v.head.Seq == 0) {
		return Report{}, fmt.Errorf("cannot verify the activity log: %w", err)
	}
	if v.last.Seq < v.head.Seq && !v.lost {
		v.line++
		v.fail("the log ends at record %d, but %d were written: its end was removed", v.last.Seq, v.head.Seq)
	}
	return Report{Records: v.last.Seq, Hash: v.last.Hash, Anchored: v.head.Seq > 0}, errors.Join(v.breaks...)
}

type verifier struct {
	head, last link
	line       int
	// lost says that the line before was no record, so that this one has nothing to follow.
	lost   bool
	breaks []error
}

func (v *verifier) run(lines *bufio.Reader) error {
	var s summary
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if newer := s.read(line); errors.Is(newer, ErrNewer) {
			return newer
		}
		l, hashed, ok := readLink(line)
		if err != nil && !ok {
			// A torn last line was never synced, so nothing ran on the strength of it.
			return nil
		}
		v.line++
		v.check(l, hashed, ok)
	}
}

func (v *verifier) check(l link, hashed []byte, ok bool) {
	switch {
	case !ok:
		v.fail("it is not a record")
	case hashOf(hashed) != l.Hash:
		v.fail("the record does not match its hash: it was edited")
	case v.lost:
	case l.Seq > v.last.Seq+1:
		v.fail("record %d is here in place of %d: records were removed or moved", l.Seq, v.last.Seq+1)
	case l.Seq <= v.last.Seq:
		v.fail("record %d is here in place of %d: it was repeated or moved", l.Seq, v.last.Seq+1)
	case l.Prev != v.last.Hash:
		v.fail("the record does not follow from the one before: one of them was replaced")
	case l.Seq == v.head.Seq && l.Hash != v.head.Hash:
		v.fail("the record is not the one that %s names: the log was rewritten", HeadFile)
	}
	if v.lost = !ok; ok {
		v.last = l
	}
}

func (v *verifier) fail(format string, args ...any) {
	if len(v.breaks) < maxBreaks {
		v.breaks = append(v.breaks, &Break{v.line, fmt.Sprintf(format, args...)})
	}
}
