package activity

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"writegate/classify"
)

const (
	maxLongTexts = 4096
	maxOwed      = 10_000
)

// chain appends to the hash-chained stream.
type chain struct {
	dir     string
	logger  *slog.Logger
	written func(*draft)
	failure atomic.Pointer[error]

	mu sync.Mutex
	// file is nil until the stream has been opened, and after it has let us down.
	file   *chainFile
	closed bool
	// resumed says that what an earlier process left open has been found.
	resumed bool
	last    link
	logged  time.Time
	open    map[string]bool
	// texts has the offsets in file of the records that hold long texts.
	texts *simplelru.LRU[textKey, int64]
	// owed has the outcomes that could not be written yet.
	owed map[string]*draft
	// outage describes the failures that the chain does not mention yet.
	outage struct {
		since   time.Time
		cause   error
		records int
	}
}

// draft is an entry made ready for the chain, as far as that needs no lock.
type draft struct {
	body
	statements, original textKey
	// at is set once it has been written.
	at place
}

func newDraft(e *Entry) *draft {
	return &draft{body: body{Entry: stored(e)}, statements: keyOf(e.ID, "statements", e.Statements), original: keyOf(e.ID, "original", e.Original)}
}

// whole gives the entry of a draft that has been written, with all its texts.
func (d *draft) whole() *Entry {
	if d.StatementsAt != nil || d.OriginalAt != nil {
		if entry, err := d.at.load(); err == nil {
			return &entry
		}
	}
	return &d.Entry
}

func newChain(dir string, logger *slog.Logger, written func(*draft)) *chain {
	texts, _ := simplelru.NewLRU[textKey, int64](maxLongTexts, nil) // It fails only for a size below 1.
	return &chain{dir: dir, logger: logger, written: written, texts: texts, open: map[string]bool{}, owed: map[string]*draft{}}
}

// append gives the place of the record.
func (c *chain) append(e *Entry, sync bool) (place, error) {
	if e.ID == "" {
		return place{}, errors.New("an entry of the activity log needs an id")
	}
	d := newDraft(e)
	c.mu.Lock()
	err := c.writeOrOwe(d)
	file, last, at := c.file, c.last, d.at
	c.mu.Unlock()
	if err == nil && sync {
		err = c.sync(file, last.Seq)
	}
	return at, err
}

// amend appends a changed copy of the record of id that append put at a place. Long texts that the
// record leaves to an earlier one stay there, unread.
func (c *chain) amend(id string, at place, change func(*Entry)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.attach(); err != nil {
		return c.failed(err)
	}
	at.file = c.file.File
	r, err := at.record()
	if err == nil && r.ID != id {
		err = errDamaged
	}
	if err != nil {
		return err
	}
	change(&r.Entry)
	return c.writeOrOwe(&draft{body: r.body})
}

func (c *chain) writeOrOwe(d *draft) error {
	err := c.write(d)
	if err != nil {
		c.outage.records++
		if !d.Status.open() && (c.open[d.ID] || (d.Outcome != "" || d.narrows()) && len(c.owed) < maxOwed) {
			c.owed[d.ID] = d
		}
	}
	return err
}

// write puts one record in the file, or leaves the file and the chain as they were.
func (c *chain) write(d *draft) error {
	if err := c.attach(); err != nil {
		return c.failed(err)
	}
	e, b := &d.Entry, d.body
	if at, ok := c.texts.Get(d.statements); ok {
		b.Statements, b.StatementsAt = withoutTexts(e.Statements), &at
	}
	if at, ok := c.texts.Get(d.original); ok {
		b.Original, b.OriginalAt = withoutTexts(e.Original), &at
	}
	record, err := newLine(b)
	if err != nil {
		return fmt.Errorf("the entry cannot be recorded: %w", err)
	}
	next := link{Seq: c.last.Seq + 1, Open: len(c.open), Prev: c.last.Hash}
	switch was, is := c.open[e.ID], e.unfinished(); {
	case is && !was:
		next.Open++
	case was && !is:
		next.Open--
	}
	c.logged = latest(c.logged, latest(time.Now().UTC(), e.Time))
	offset := c.file.size
	if err := c.file.append(record, c.logged, &next); err != nil {
		return c.failed(err)
	}
	c.last, d.at = next, place{file: c.file.File, offset: offset, length: int(c.file.size - offset)}
	c.remember(d, offset)
	if c.failure.Swap(nil) != nil {
		c.logger.Info("the activity log can be written again")
	}
	c.written(d)
	return nil
}

func (c *chain) remember(d *draft, offset int64) {
	id := d.ID
	delete(c.owed, id)
	delete(c.open, id)
	if d.unfinished() {
		c.open[id] = true
	}
	for _, key := range []textKey{d.statements, d.original} {
		if key != (textKey{}) && !c.texts.Contains(key) {
			c.texts.Add(key, offset)
		}
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// attach makes sure that file is the one at the log's path, just as we left it.
func (c *chain) attach() error {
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
		c.texts.Purge()
	}
	file, err := c.reopen()
	c.file = file
	return err
}

func (c *chain) sync(file *chainFile, seq uint64) error {
	err := file.sync(seq)
	if err == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failed(err)
}

// failed notes an error of the disk, and words it without the paths that an agent should not learn.
func (c *chain) failed(cause error) error {
	if c.failure.Load() == nil && !c.closed {
		c.logger.Error("the activity log cannot be written, so writes are refused", "error", cause)
	}
	if pathErr, ok := errors.AsType[*os.PathError](cause); ok {
		cause = pathErr.Err
	}
	err := fmt.Errorf("the activity log cannot be written: %w", cause)
	c.failure.Store(&err)
	if c.outage.cause == nil {
		c.outage.since, c.outage.cause = time.Now(), err
	}
	return err
}

func (c *chain) trouble() error {
	if err := c.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// tend writes what is overdue and syncs what is written. After a failure there is always a record to
// write, so the log finds out by itself when the disk is back.
func (c *chain) tend() error {
	c.mu.Lock()
	err := c.catchUp()
	file, last := c.file, c.last
	c.mu.Unlock()
	if file == nil || file.broken.Load() {
		return err
	}
	return errors.Join(err, c.sync(file, last.Seq))
}

func (c *chain) catchUp() error {
	if c.file == nil {
		if err := c.attach(); err != nil {
			return c.failed(err)
		}
	}
	if o := c.outage; o.cause != nil {
		err := c.write(newDraft(&Entry{
			ID: NewID(), Time: time.Now(), Action: true, Kind: classify.Admin, Tool: "log", Status: Failed, Error: o.cause.Error(),
			Reason: fmt.Sprintf("records that could not be written since %s: %d", o.since.UTC().Format(time.RFC3339), o.records),
		}))
		if err != nil {
			return err
		}
		c.outage.cause, c.outage.records = nil, 0
	}
	for _, d := range c.owed {
		if err := c.write(d); err != nil {
			return err
		}
	}
	return nil
}

func (c *chain) close() error {
	err := c.tend()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil
	}
	c.closed = true
	if c.file != nil {
		err = errors.Join(err, c.file.close())
		c.file = nil
	}
	return err
}
