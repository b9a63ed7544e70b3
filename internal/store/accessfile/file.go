// Package accessfile keeps locks, modes and rules in access.json. Whatever cannot be read or understood
// means locked.
package accessfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"writegate/locks"
)

// FileName is the store's file in the state directory.
const FileName = "access.json"

// File is access.json, which an operator may edit at any time.
type File struct {
	path string
	// last is the latest text that was understood, kept to save parsing it again.
	last atomic.Pointer[snapshot]
	// unsaved maps each connection whose lock could not be written to the Problem that says so.
	unsaved sync.Map
	// changing makes each read, change and write of the file one step.
	changing sync.Mutex
}

type snapshot struct {
	text        []byte
	connections map[string]locks.Access
}

// Open gives the store of a state directory, and writes a file with everything locked if there is
// none. It cannot fail: any trouble shows as a Problem.
func Open(stateDir string) *File {
	f := &File{path: filepath.Join(stateDir, FileName)}
	if _, err := os.Lstat(f.path); errors.Is(err, fs.ErrNotExist) {
		_ = f.save(newDocument())
	}
	return f
}

// Check says what is wrong with a state directory's file, and changes nothing. A file that has not
// been made yet is no fault.
func Check(stateDir string) error {
	_, _, err := read(filepath.Join(stateDir, FileName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Access implements store.Access.
func (f *File) Access(connection string) locks.Access {
	// Looked at first, because Lock clears it only after the file says locked.
	problem, held := f.unsaved.Load(connection)
	current, err := f.current()
	if err != nil {
		return locks.Access{Locked: true, Mode: locks.Supervised, Problem: err.Error()}
	}
	a, known := current.connections[connection]
	if !known {
		return locks.Access{Locked: true, Mode: locks.Supervised}
	}
	a = At(a, time.Now())
	if held && !a.Shut() {
		a.Locked, a.Until, a.Liftings, a.Problem = true, nil, nil, fmt.Sprint(problem)
	}
	return a
}

func (f *File) current() (*snapshot, error) {
	if last := f.last.Load(); last != nil && holds(f.path, last.text) {
		return last, nil
	}
	d, text, err := read(f.path)
	if err != nil {
		return nil, err
	}
	fresh := &snapshot{text, d.access()}
	f.last.Store(fresh)
	return fresh, nil
}

func read(path string) (*document, []byte, error) {
	text, err := os.ReadFile(path)
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, nil, fmt.Errorf("%s cannot be read: %w", FileName, cause.Err)
	}
	d, err := parseDocument(text)
	if err != nil {
		return nil, nil, fmt.Errorf("%s is malformed: %w", FileName, err)
	}
	return d, text, nil
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// holds reports whether a file has exactly this text. A size and a time would miss a quick edit. It
// runs at the start of every transaction, so it makes three system calls where os.ReadFile makes ten.
func holds(path string, text []byte) bool {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = syscall.Close(fd) }()
	buffer, _ := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Grow(len(text) + 1)
	found := buffer.AvailableBuffer()[:len(text)+1]
	n, err := syscall.Read(fd, found)
	return err == nil && bytes.Equal(found[:n], text)
}
