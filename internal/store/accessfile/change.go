package accessfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/renameio/v2"

	"writegate/locks"
)

// Unlock implements store.Access. It replaces a malformed file.
func (f *File) Unlock(name string, mode locks.Mode, until time.Time) error {
	if _, err := locks.ParseMode(string(mode)); err != nil {
		return err
	}
	f.changing.Lock()
	defer f.changing.Unlock()
	d, err := f.readOrSetAside()
	if err != nil {
		return err
	}
	f.applyUnsaved(d)
	if err := unlocking(mode, until)(d.connection(name)); err != nil {
		return err
	}
	return f.save(d)
}

// Lock implements store.Access. It replaces a malformed file, which someone might otherwise mend into an
// unlocked one.
func (f *File) Lock(names ...string) error {
	f.changing.Lock()
	defer f.changing.Unlock()
	// The lock holds from here, however slow or full the disk is.
	for _, name := range names {
		f.unsaved.Store(name, "")
	}
	d, err := f.readOrSetAside()
	if err == nil {
		f.applyUnsaved(d)
		if err = f.save(d); err != nil && f.overwrite(d) == nil {
			err = nil
		}
	}
	if err != nil {
		err = fmt.Errorf("locked, but a restart would undo it until it can be saved: %w", err)
		for _, name := range names {
			f.unsaved.Store(name, err.Error())
		}
	}
	return err
}

// Retry saves the locks that Lock could not, if there are any and it now can. It leaves a malformed file to whoever is mending it.
func (f *File) Retry() {
	for name := range f.unsaved.Range {
		_ = f.change(fmt.Sprint(name), func(*connection) error { return nil }) // it saves them all
		return
	}
}

// SetMode implements store.Access.
func (f *File) SetMode(name string, mode locks.Mode) error { return f.change(name, settingMode(mode)) }

// AddRules implements store.Access.
func (f *File) AddRules(name string, rules ...locks.Rule) error {
	return f.change(name, addingRules(rules))
}

// RemoveRule implements store.Access.
func (f *File) RemoveRule(name, id string) (removed locks.Rule, err error) {
	err = f.change(name, removingRule(id, &removed))
	return removed, err
}

// change edits one connection of a file that is sound or missing.
func (f *File) change(name string, edit func(*connection) error) error {
	f.changing.Lock()
	defer f.changing.Unlock()
	d, _, err := read(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		d = newDocument()
	} else if err != nil {
		return err
	}
	f.applyUnsaved(d)
	if err := edit(d.connection(name)); err != nil {
		return err
	}
	return f.save(d)
}

// readOrSetAside starts afresh from a file that cannot be understood, and keeps it under another name.
func (f *File) readOrSetAside() (*document, error) {
	d, _, err := read(f.path)
	if err == nil {
		return d, nil
	}
	aside := f.path + ".broken-" + time.Now().UTC().Format("20060102T150405.000000")
	if err := os.Rename(f.path, aside); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot set the broken %s aside: %w", FileName, err)
	}
	return newDocument(), nil
}

func (f *File) applyUnsaved(d *document) {
	for name := range f.unsaved.Range {
		d.connection(fmt.Sprint(name)).lock()
	}
}

// save replaces the file in one step, and returns once the new one would survive a power cut.
func (f *File) save(d *document) error {
	text, err := d.encode(jsontext.WithIndent("  "))
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", FileName, err)
	}
	text = append(text, '\n')
	if err := replace(f.path, text); err != nil {
		err = fmt.Errorf("cannot write %s: %w", FileName, err)
		// A change that is reported as failed must widen nothing, even if only the last sync failed.
		if holds(f.path, text) {
			for name := range d.Connections {
				f.unsaved.Store(name, err.Error())
			}
		}
		return err
	}
	f.unsaved.Clear()
	return nil
}

func replace(path string, text []byte) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	err = renameio.WriteFile(path, text, 0o600, renameio.WithTempDir(dir.Name()), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	return dir.Sync()
}

// overwrite saves a lock on a full disk, by writing over the blocks that the file already has.
// Without indentation the new text nearly always fits, and a torn one is malformed, so locked.
func (f *File) overwrite(d *document) error {
	text, err := d.encode()
	if err != nil {
		return err
	}
	file, err := os.OpenFile(f.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	padding := bytes.Repeat([]byte(" "), max(int(info.Size())-len(text), 0))
	if _, err := file.Write(append(text, padding...)); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	f.unsaved.Clear()
	return nil
}
