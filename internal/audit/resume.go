package audit

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
)

// reopen opens the chain's file and finds where to go on from.
func (c *Chain) reopen() (*chainFile, error) {
	file, err := os.OpenFile(filepath.Join(c.dir, ChainFile), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	f := &chainFile{File: file, buffer: bufio.NewWriterSize(file, scanBytes)}
	if err := c.resume(f); err != nil {
		_ = file.Close()
		return nil, err
	}
	return f, nil
}

func (c *Chain) resume(f *chainFile) (err error) {
	if f.identity, err = f.Stat(); err != nil {
		return err
	}
	if !f.identity.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", ChainFile)
	}
	last, err := c.findEnd(f)
	if err != nil {
		return err
	}
	if err := c.mendTail(f); err != nil {
		return err
	}
	if err := syncDir(c.dir); err != nil {
		return err
	}
	if !c.resumed {
		c.resumed, c.last = true, readHead(c.dir)
	}
	// Going on from the furthest record known leaves any loss in plain sight for Verify.
	if last.Seq > c.last.Seq {
		c.last = last
		f.written.Store(&last)
	} else if last.Hash != c.last.Hash {
		c.logger.Error("the activity log does not end with the last record written; `writegate activity --verify` will show the break",
			"found", last.Seq, "written", c.last.Seq)
	}
	return nil
}

// findEnd gives the last record's link, and sets f.size to where its line ends.
func (c *Chain) findEnd(f *chainFile) (last link, err error) {
	var s summary
	scanErr := scanBack(f.File, true, func(line []byte, offset int64) bool {
		if err = s.read(line); errors.Is(err, ErrNewer) {
			return false
		}
		l, _, ok := readLink(line)
		if ok {
			last, f.size = l, offset+int64(len(line))+1
			c.logged = latest(c.logged, parseTime(s.logged))
		}
		err = nil
		return !ok
	})
	return last, errors.Join(err, scanErr)
}

// mendTail makes the file end at f.size. What a crash left beyond it is kept in a file of its own.
func (c *Chain) mendTail(f *chainFile) error {
	extra := f.identity.Size() - f.size
	if extra == 0 {
		return nil
	}
	if extra < 0 {
		_, err := f.WriteString("\n")
		return err
	}
	torn, err := io.ReadAll(io.NewSectionReader(f, f.size, extra))
	if err != nil {
		return err
	}
	aside := filepath.Join(c.dir, "activity.torn-"+time.Now().UTC().Format("20060102T150405.000000"))
	if err := renameio.WriteFile(aside, torn, 0o600, renameio.WithTempDir(c.dir)); err != nil {
		return err
	}
	c.logger.Warn("the activity log ended in a torn line, which was set aside", "file", aside, "bytes", extra)
	return f.Truncate(f.size)
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
