package activity

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
)

const scanBytes = 256 << 10

// scanBack visits a file's lines from last to first, until visit returns false. A last line with no
// newline is torn or still being written, and is visited only if unfinished is set.
func scanBack(file *os.File, unfinished bool, visit func(line []byte, offset int64) bool) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	buffer := make([]byte, scanBytes)
	var starts []int
	for end := info.Size(); end > 0; {
		base := max(end-int64(len(buffer)), 0)
		n, err := file.ReadAt(buffer[:end-base], base)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		chunk := buffer[:n]
		if starts = lineStarts(starts[:0], chunk, base == 0); len(starts) == 0 && base > 0 {
			buffer = make([]byte, 2*len(buffer))
			continue
		}
		for _, start := range slices.Backward(starts) {
			line, whole := bytes.CutSuffix(chunk[start:], []byte("\n"))
			if (whole || unfinished) && !visit(line, base+int64(start)) {
				return nil
			}
			chunk = chunk[:start]
		}
		end = base + int64(len(chunk))
	}
	return nil
}

// lineStarts searches forwards, which the standard library does many times faster than backwards.
func lineStarts(starts []int, chunk []byte, startOfFile bool) []int {
	for at := 0; at < len(chunk); {
		if at > 0 || startOfFile {
			starts = append(starts, at)
		}
		length := bytes.IndexByte(chunk[at:], '\n')
		if length < 0 {
			break
		}
		at += length + 1
	}
	return starts
}

// source is an open file of either stream.
type source struct {
	*os.File
	chained bool
}

// openSources opens the chain and then the files of reads, newest first. They are opened together, so
// that a rotation during a search hides nothing from it.
func openSources(dir string) (sources []source, err error) {
	if _, err := os.Stat(dir); err != nil {
		return nil, fmt.Errorf("cannot read the activity log: %w", err)
	}
	var opened []fs.FileInfo
	add := func(name string) {
		file, openErr := os.Open(filepath.Join(dir, name))
		if openErr != nil {
			if !errors.Is(openErr, fs.ErrNotExist) {
				err = errors.Join(err, openErr)
			}
			return
		}
		info, statErr := file.Stat()
		if statErr != nil || slices.ContainsFunc(opened, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
			err = errors.Join(err, statErr, file.Close())
			return
		}
		opened, sources = append(opened, info), append(sources, source{file, name == ChainFile})
	}
	add(ChainFile)
	add(ReadsFile)
	rotated, _ := fs.Glob(os.DirFS(dir), "reads-*.jsonl") // The pattern is valid.
	for _, name := range slices.Backward(rotated) {
		add(name)
	}
	if err != nil {
		closeSources(sources)
		return nil, fmt.Errorf("cannot read the activity log: %w", err)
	}
	return sources, nil
}

func closeSources(sources []source) {
	for _, s := range sources {
		_ = s.Close()
	}
}

// scanLatest visits the latest record of each request, last first. Damaged lines are Verify's to
// report; here they would only hide the rest.
func scanLatest(from source, visit func(*summary, place) bool) (err error) {
	var s summary
	seed, seen := maphash.MakeSeed(), map[uint64]struct{}{}
	scanErr := scanBack(from.File, false, func(line []byte, offset int64) bool {
		if bad := s.read(line); bad != nil {
			if errors.Is(bad, errNewer) {
				err = bad
			}
			return err == nil
		}
		if from.chained {
			before := len(seen)
			if seen[maphash.Bytes(seed, s.id)] = struct{}{}; len(seen) == before {
				return true
			}
		}
		return visit(&s, place{from.File, offset, len(line)})
	})
	return errors.Join(err, scanErr)
}

// place is where a line is.
type place struct {
	file   *os.File
	offset int64
	length int
}

var errDamaged = errors.New("the record is damaged; `writegate activity --verify` says where")

func (p place) record() (*record, error) {
	line := make([]byte, p.length)
	if _, err := p.file.ReadAt(line, p.offset); err != nil {
		return nil, fmt.Errorf("cannot read the activity log: %w", err)
	}
	r, err := decodeRecord(line)
	if err != nil {
		return nil, errDamaged
	}
	return r, nil
}

// load reads the entry, with the texts that its record leaves to an earlier one.
func (p place) load() (Entry, error) {
	r, err := p.record()
	if err != nil {
		return Entry{}, err
	}
	whole := r.StatementsAt == nil || restoreTexts(r.Statements, p.earlier(r.ID, *r.StatementsAt).Statements)
	if r.OriginalAt != nil {
		whole = restoreTexts(r.Original, p.earlier(r.ID, *r.OriginalAt).Original) && whole
	}
	if !whole {
		r.Warnings = append(r.Warnings, "its SQL was not found, because the log has been altered")
	}
	r.deriveOutcome()
	return r.Entry, nil
}

// earlier gives an empty entry unless a record of id starts at offset.
func (p place) earlier(id string, offset int64) Entry {
	line, _ := bufio.NewReader(io.NewSectionReader(p.file, offset, math.MaxInt64)).ReadBytes('\n')
	if r, err := decodeRecord(line); err == nil && r.ID == id {
		return r.Entry
	}
	return Entry{}
}
