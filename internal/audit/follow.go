package audit

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"

	"writegate/internal/activity"
)

// How far a follower may fall behind.
const (
	maxBacklog      = 1024
	maxBacklogBytes = 32 << 20
)

// FollowReads gives each read that matches from now on, until ctx ends. Sessions never wait: the
// channel of a follower that falls far behind is closed while ctx is still live.
func (t *Trail) FollowReads(ctx context.Context, filter activity.Filter) <-chan activity.Entry {
	ctx, cancel := context.WithCancel(ctx)
	f := &follower{filter: filter, backlog: make(chan []byte, maxBacklog), drop: cancel}
	t.flush()
	if filter.AdmitsReads() || filter.AdmitsRefusals() {
		t.followers.all.Store(f, nil)
	}
	entries := make(chan activity.Entry)
	go func() {
		defer close(entries)
		defer t.followers.all.Delete(f)
		for {
			select {
			case batch := <-f.backlog:
				f.deliver(ctx, batch, entries)
			case <-ctx.Done():
				return
			}
		}
	}()
	return entries
}

// follower decodes batches of reads in its own time.
type follower struct {
	filter  activity.Filter
	backlog chan []byte
	bytes   atomic.Int64
	drop    func()
}

type followers struct{ all sync.Map }

// offer borrows a batch.
func (fs *followers) offer(batch []byte) {
	shared := sync.OnceValue(func() []byte { return bytes.Clone(batch) })
	for key := range fs.all.Range {
		f := key.(*follower)
		if f.bytes.Add(int64(len(batch))) > maxBacklogBytes {
			f.drop()
			continue
		}
		select {
		case f.backlog <- shared():
		default:
			f.drop()
		}
	}
}

func (f *follower) deliver(ctx context.Context, batch []byte, entries chan<- activity.Entry) {
	f.bytes.Add(-int64(len(batch)))
	var s summary
	for line := range bytes.Lines(batch) {
		if ctx.Err() != nil || s.read(line) != nil || !s.mayMatch(&f.filter) {
			continue
		}
		if r, err := decodeRecord(line); err == nil && f.filter.Matches(&r.Entry) {
			select {
			case entries <- r.Entry:
			case <-ctx.Done():
			}
		}
	}
}
