// Package audit appends to the two streams of JSON Lines in a state directory: a hash chain that is
// never deleted, and reads, which are batched and rotated so that a flood of them cannot push a write's
// record out. Requests are looked up in the store, not here.
package audit

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

// The files in the state directory.
const (
	// ChainFile holds writes, denials and operators' actions. It is hash-chained and never deleted.
	ChainFile = "activity.jsonl"
	// HeadFile names the chain's last synced record, so that a cut tail shows.
	HeadFile = "activity.head"
	// ReadsFile holds the newest reads. Older ones are beside it, with a time in their names.
	ReadsFile = "reads.jsonl"
	// RefusalsFile holds the newest refusals that were past their agents' allowances, and is rotated in the same way.
	RefusalsFile = "reads.refused.jsonl"
)

const flushInterval = 200 * time.Millisecond

// Trail is the two streams of one state directory.
type Trail struct {
	Chain *Chain

	owner     *flock.Flock
	reads     *readStream
	refusals  *readStream
	followers followers
	digests   digests

	stop    func()
	workers sync.WaitGroup
}

// Open takes a state directory for this process alone. Trouble with the disk does not fail it, so that
// reads can still be served; a log from a newer release does.
func Open(stateDir string, logger *slog.Logger) (*Trail, error) {
	owner, err := Claim(stateDir)
	if err != nil {
		return nil, err
	}
	stopped := make(chan struct{})
	t := &Trail{Chain: &Chain{dir: stateDir, logger: logger}, owner: owner, stop: sync.OnceFunc(func() { close(stopped) })}
	if _, err := t.Chain.Last(); errors.Is(err, ErrNewer) {
		return nil, errors.Join(err, owner.Close())
	}
	t.reads = newReadStream(filepath.Join(stateDir, ReadsFile), readsFilesOld, logger, t.followers.offer)
	t.refusals = newReadStream(filepath.Join(stateDir, RefusalsFile), refusalsFilesOld, logger, t.followers.offer)
	// One goroutine each, so that a slow sync of the chain drops no reads. A sync that fails has the
	// next append open the file again.
	t.workers.Go(func() { repeat(func() { _ = t.Chain.syncWritten() }, nil, stopped) })
	t.workers.Go(func() { repeat(t.reads.flush, t.reads.filling, stopped) })
	t.workers.Go(func() { repeat(t.refusals.flush, t.refusals.filling, stopped) })
	digester := newDigester(t)
	t.workers.Go(func() { repeat(digester.turn, nil, stopped) })
	return t, nil
}

// Claim takes a state directory for this process alone, until the result is closed.
func Claim(stateDir string) (*flock.Flock, error) {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return nil, fmt.Errorf("state_dir: %w", err)
	}
	owner := flock.New(filepath.Join(stateDir, "proxy.lock"))
	if locked, err := owner.TryLock(); err != nil {
		return nil, fmt.Errorf("state_dir: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("another writegate is already using the state directory %s; stop it, or give this one its own state_dir", stateDir)
	}
	return owner, nil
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

// DroppedReads counts, for each connection, the reads that were not recorded.
func (t *Trail) DroppedReads() map[string]uint64 { return t.reads.droppedCounts() }

// OpenReads is the package's OpenReads, on all that has been recorded so far.
func (t *Trail) OpenReads() (*ReadFiles, error) {
	t.flush()
	return t.openWritten()
}

func (t *Trail) openWritten() (*ReadFiles, error) {
	files, err := OpenReads(t.Chain.dir)
	if err == nil {
		files.digests = &t.digests
		t.digests.keepOnly(slices.Concat(files.reads, files.refusals))
	}
	return files, err
}

// Close writes out what is buffered. Appending fails from then on.
func (t *Trail) Close() error {
	t.stop()
	t.workers.Wait()
	t.flush()
	return errors.Join(t.Chain.close(), t.owner.Close())
}

func (t *Trail) flush() {
	t.reads.flush()
	t.refusals.flush()
}
