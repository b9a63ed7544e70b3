package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"writegate/internal/activity"
)

// ReadFiles is the rotated files as they stood at one moment. They have no index, to keep reads cheap,
// so a search goes through them from the end, past the blocks whose digests show that they have no match.
type ReadFiles struct {
	reads, refusals rotation
	digests         *digests
}

// rotation is the files of one stream, newest first.
type rotation []*os.File

// OpenReads opens the files together, so that a rotation during a search hides nothing from it.
func OpenReads(stateDir string) (*ReadFiles, error) {
	reads, err := openRotation(stateDir, ReadsFile)
	if err != nil {
		return nil, err
	}
	refusals, err := openRotation(stateDir, RefusalsFile)
	if err != nil {
		reads.close()
		return nil, err
	}
	return &ReadFiles{reads, refusals, &digests{}}, nil
}

func openRotation(stateDir, newest string) (files rotation, err error) {
	rotated, _ := fs.Glob(os.DirFS(stateDir), strings.TrimSuffix(newest, ".jsonl")+"-*.jsonl") // The pattern is valid.
	var opened []fs.FileInfo
	for _, name := range slices.Backward(append(rotated, newest)) {
		file, err := os.Open(filepath.Join(stateDir, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			files.close()
			return nil, fmt.Errorf("cannot read the activity log: %w", err)
		}
		info, err := file.Stat()
		if err != nil || slices.ContainsFunc(opened, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
			_ = file.Close()
			continue
		}
		opened, files = append(opened, info), append(files, file)
	}
	return files, nil
}

// Close ends the life of the files, and of the ReadRefs into them.
func (f *ReadFiles) Close() {
	f.reads.close()
	f.refusals.close()
}

func (r rotation) close() {
	for _, file := range r {
		_ = file.Close()
	}
}

// ReadRef is where a read is recorded.
type ReadRef struct {
	activity.Ref
	file   *os.File
	offset int64
	length int
}

// ErrDamaged is the error for a line that is no record.
var ErrDamaged = errors.New("the record of that read is damaged")

// Load reads the entry.
func (r ReadRef) Load() (activity.Entry, error) {
	line := make([]byte, r.length)
	if _, err := r.file.ReadAt(line, r.offset); err != nil {
		return activity.Entry{}, fmt.Errorf("cannot read the activity log: %w", err)
	}
	decoded, err := decodeRecord(line)
	if err != nil {
		return activity.Entry{}, ErrDamaged
	}
	return decoded.Entry, nil
}

// scan visits the reads from the last recorded to the first, until visit returns false.
func (r rotation) scan(visit func(*summary, ReadRef) bool) error {
	var s summary
	more := true
	for _, file := range r {
		err := scanBack(file, false, func(line []byte, offset int64) bool {
			more = s.read(line) != nil || visit(&s, ReadRef{file: file, offset: offset, length: len(line)})
			return more
		})
		if err != nil || !more {
			return err
		}
	}
	return nil
}

// WithPrefix gives up to two reads whose ids start with prefix.
func (f *ReadFiles) WithPrefix(prefix string) (found []ReadRef, err error) {
	err = slices.Concat(f.reads, f.refusals).scan(func(s *summary, at ReadRef) bool {
		if !bytes.HasPrefix(s.id, []byte(prefix)) {
			return true
		}
		found = append(found, at)
		return len(found) == 1 && len(s.id) > len(prefix)
	})
	return found, err
}
