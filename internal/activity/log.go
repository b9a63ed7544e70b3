package activity

import (
	"errors"
	"log/slog"
	"sync"
	"time"
)

// The log's files in the state directory.
const (
	// ChainFile holds writes, denials and operators' actions. It is hash-chained and never deleted.
	ChainFile = "activity.jsonl"
	// HeadFile names the chain's last synced record, so that a cut tail shows.
	HeadFile = "activity.head"
	// ReadsFile holds the newest reads. Older ones are beside it, with a time in their names.
	ReadsFile = "reads.jsonl"
)

const flushInterval = 200 * time.Millisecond

// Recorder is the log as the gate writes to it.
type Recorder interface {
	// Append puts an entry on the chain, where it supersedes earlier records of its ID. With sync it
	// is on disk when Append returns nil; without, it survives a crash of the process at once and a
	// power cut a moment later. The error names the cause, and is fit to show to an agent.
	//
	// If an entry that ends a recorded request fails, it is written when the disk allows. So the caller
	// does not change what an entry points to once it has been appended.
	Append(entry Entry, sync bool) error
	// Shelve is Append without sync, for an entry that will change once more. amend appends it again with
	// that change, so that the caller need not keep it in memory meanwhile.
	Shelve(entry Entry) (amend func(change func(*Entry)) error, err error)
	// Reads gives the recorder for one session's reads.
	Reads(source Source) *ReadRecorder
	Health() Health
}

// Health is how the log's writing is going.
type Health struct {
	// Err says why writes cannot be recorded. It clears by itself once they can.
	Err error
	// DroppedReads counts, for each connection, the reads that were not recorded.
	DroppedReads map[string]uint64
}

// Log is the activity log of one state directory. Only one process may have it open.
type Log struct {
	dir       string
	chain     *chain
	reads     *readStream
	followers followers

	stop    func()
	workers sync.WaitGroup
}

// Open opens the log, and ends the requests that a crash left pending or running. It fails only for
// a log from a newer release. Trouble with the disk shows in Health, so that reads can still be served.
func Open(stateDir string, logger *slog.Logger) (*Log, error) {
	stopped := make(chan struct{})
	l := &Log{dir: stateDir, stop: sync.OnceFunc(func() { close(stopped) })}
	l.chain = newChain(stateDir, logger, l.followers.entry)
	if err := l.chain.tend(); errors.Is(err, errNewer) {
		return nil, err
	}
	l.reads = newReadStream(stateDir, logger, l.followers.lines)
	// One goroutine each, so that a slow sync of the chain drops no reads.
	l.workers.Go(func() { repeat(func() { _ = l.chain.tend() }, nil, stopped) })
	l.workers.Go(func() { repeat(l.reads.flush, l.reads.filling, stopped) })
	return l, nil
}

func repeat(work func(), early, stopped <-chan struct{}) {
	ticker := time.NewTicker(flushInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-early:
		case <-stopped:
			return
		}
		work()
	}
}

// Append implements Recorder.
func (l *Log) Append(entry Entry, sync bool) error {
	_, err := l.chain.append(&entry, sync)
	return err
}

// Shelve implements Recorder.
func (l *Log) Shelve(entry Entry) (func(func(*Entry)) error, error) {
	at, err := l.chain.append(&entry, false)
	if err != nil {
		return func(change func(*Entry)) error {
			change(&entry)
			return l.Append(entry, false)
		}, err
	}
	id := entry.ID
	return func(change func(*Entry)) error { return l.chain.amend(id, at, change) }, nil
}

// Health implements Recorder. It never waits for the disk.
func (l *Log) Health() Health {
	return Health{Err: l.chain.trouble(), DroppedReads: l.reads.droppedCounts()}
}

// Query is the package's Query, on all that has been recorded so far.
func (l *Log) Query(filter Filter) ([]Entry, error) {
	l.reads.flush()
	return Query(l.dir, filter)
}

// Get is the package's Get, on all that has been recorded so far.
func (l *Log) Get(prefix string) (Entry, error) {
	l.reads.flush()
	return Get(l.dir, prefix)
}

// Verify is the package's Verify, on all that has been recorded so far.
func (l *Log) Verify() (Report, error) {
	_ = l.chain.tend() // A log that cannot be written can still be verified.
	return Verify(l.dir)
}

// Close writes out what is buffered. Append fails from then on.
func (l *Log) Close() error {
	l.stop()
	l.workers.Wait()
	l.reads.flush()
	return l.chain.close()
}
