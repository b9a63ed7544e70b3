package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"time"

	"writegate/internal/activity"
)

// Chain appends to the hash-chained stream. Its errors name the cause, and are fit to show to an agent.
type Chain struct {
	dir    string
	logger *slog.Logger

	mu sync.Mutex
	// file is nil until the stream has been opened, and after it has let us down.
	file   *chainFile
	closed bool
	// resumed says that the head which an earlier process left has been read.
	resumed bool
	last    link
	logged  time.Time
}

// Receipt is for a record that has been appended. The record survives a crash of the process at once,
// and a power cut a moment later, or once Sync has returned.
type Receipt struct {
	// Seq is the record's number.
	Seq  uint64
	file *chainFile
}

// Sync returns once the record is on disk.
func (r Receipt) Sync() error { return unwritable(r.file.sync(r.Seq)) }

// Append puts an entry on the chain, where it supersedes earlier records of its ID, or else leaves the
// chain as it was. sameText says that the entry's SQL and values are left out, being those of its last record.
func (c *Chain) Append(entry *activity.Entry, sameText bool) (Receipt, error) {
	return c.AppendIf(entry, sameText, func(uint64) error { return nil })
}

// AppendIf is Append for a record that is true only if confirm succeeds. confirm is called once the record
// is written. If it fails, the record is taken off again, before anyone has been told that it is there.
func (c *Chain) AppendIf(entry *activity.Entry, sameText bool, confirm func(seq uint64) error) (Receipt, error) {
	record, err := newLine(body{*entry, sameText})
	if err != nil {
		return Receipt{}, fmt.Errorf("the entry cannot be recorded: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.attach(); err != nil {
		return Receipt{}, unwritable(err)
	}
	next := link{Seq: c.last.Seq + 1, Prev: c.last.Hash}
	c.logged = latest(c.logged, latest(time.Now().UTC(), entry.Time))
	size := c.file.size
	if err := c.file.append(record, c.logged, &next); err != nil {
		return Receipt{}, unwritable(err)
	}
	if err := confirm(next.Seq); err != nil {
		c.file.cutTo(size)
		return Receipt{}, err
	}
	c.last = next
	c.file.written.Store(&next)
	return Receipt{next.Seq, c.file}, nil
}

// Last gives the number of the newest record.
func (c *Chain) Last() (uint64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.attach()
	return c.last.Seq, unwritable(err)
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// attach makes sure that file is the one at the log's path, just as we left it.
func (c *Chain) attach() error {
	if c.closed {
		return fs.ErrClosed
	}
	if c.file != nil {
		if c.file.intact() {
			return nil
		}
		c.logger.Warn("the activity log's file failed, or was moved or changed by something else; opening it again")
		_ = c.file.close()
		c.file = nil
	}
	file, err := c.reopen()
	c.file = file
	return err
}

// unwritable words an error of the disk without the paths that an agent should not learn.
func unwritable(cause error) error {
	if cause == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*os.PathError](cause); ok {
		cause = pathErr.Err
	}
	return fmt.Errorf("the activity log cannot be written: %w", cause)
}

func (c *Chain) syncWritten() error {
	c.mu.Lock()
	file, last := c.file, c.last
	c.mu.Unlock()
	if file == nil || file.broken.Load() {
		return nil
	}
	return file.sync(last.Seq)
}

func (c *Chain) close() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.file != nil {
		err = c.file.close()
	}
	c.file, c.closed = nil, true
	return unwritable(err)
}
