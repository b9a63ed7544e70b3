package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
)

// chainFile is one opening of the chain's file. The chain's mutex guards size and buffer; sync needs no lock.
type chainFile struct {
	*os.File
	identity fs.FileInfo
	size     int64
	buffer   *bufio.Writer
	// broken is set when the file's content is in doubt, so that it is opened and looked at again.
	broken  atomic.Bool
	written atomic.Pointer[link]

	syncing sync.Mutex
	synced  uint64
	// syncErr stays once set: after a failed fsync the kernel may have dropped the data, and would
	// let the next one succeed.
	syncErr error
}

// intact reports whether the file is still at its path, and holds just what we wrote.
func (f *chainFile) intact() bool {
	now, err := os.Stat(f.Name())
	return err == nil && !f.broken.Load() && os.SameFile(now, f.identity) && now.Size() == f.size
}

// append writes a whole line or nothing, and fills in l.Hash.
func (f *chainFile) append(record *line, logged time.Time, l *link) error {
	tally := counter{Writer: f.File}
	f.buffer.Reset(&tally)
	record.seal(f.buffer, logged, l)
	if err := f.buffer.Flush(); err != nil {
		if tally.bytes > 0 {
			f.cutTo(f.size)
		}
		return err
	}
	f.size += tally.bytes
	return nil
}

func (f *chainFile) cutTo(size int64) {
	f.size = size
	if f.Truncate(size) != nil {
		f.broken.Store(true)
	}
}

type counter struct {
	io.Writer
	bytes int64
}

func (c *counter) Write(b []byte) (int, error) {
	n, err := c.Writer.Write(b)
	c.bytes += int64(n)
	return n, err
}

// sync returns once record seq is on disk. Those who wait during one fsync share the next.
func (f *chainFile) sync(seq uint64) error {
	f.syncing.Lock()
	defer f.syncing.Unlock()
	upTo := f.written.Load()
	if upTo == nil || seq <= f.synced {
		return nil
	}
	if f.syncErr == nil {
		f.syncErr = f.Sync()
	}
	if f.syncErr != nil {
		f.broken.Store(true)
		return f.syncErr
	}
	f.synced = upTo.Seq
	writeHead(filepath.Dir(f.Name()), *upTo)
	return nil
}

// close syncs first, for the sake of those who have written and are about to wait.
func (f *chainFile) close() error {
	if upTo := f.written.Load(); upTo != nil {
		if err := f.sync(upTo.Seq); err != nil {
			_ = f.Close()
			return err
		}
	}
	return f.Close()
}

// writeHead overwrites the head file in place with text of a fixed length. It follows the chain's
// sync and has none of its own, so it may lag behind the chain but never leads it.
func writeHead(dir string, l link) {
	file, err := os.OpenFile(filepath.Join(dir, HeadFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return
	}
	_, _ = fmt.Fprintf(file, "%-127s\n", fmt.Sprintf(`{"v":%d,"seq":%d,"hash":%q}`, formatVersion, l.Seq, l.Hash))
	_ = file.Close()
}

// readHead gives the zero link if there is no head to go by.
func readHead(dir string) (head link) {
	text, err := os.ReadFile(filepath.Join(dir, HeadFile))
	if err != nil || json.NewDecoder(bytes.NewReader(text)).Decode(&head) != nil {
		return link{}
	}
	return head
}
