package activity

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
)

// How far a follower may fall behind.
const (
	maxBacklog      = 8192
	maxBacklogBytes = 32 << 20
)

// Follow gives each record that matches from now on, until ctx ends. The filter's Limit is ignored.
// Writers never wait: the channel of a follower that falls far behind is closed while ctx is still
// live. To miss nothing, call Follow before Query.
func (l *Log) Follow(ctx context.Context, filter Filter) <-chan Entry {
	ctx, cancel := context.WithCancel(ctx)
	f := &follower{filter: filter, backlog: make(chan news, maxBacklog), drop: cancel}
	l.reads.flush()
	l.followers.all.Store(f, nil)
	entries := make(chan Entry)
	go func() {
		defer close(entries)
		defer l.followers.all.Delete(f)
		for {
			select {
			case n := <-f.backlog:
				f.deliver(ctx, n, entries)
			case <-ctx.Done():
				return
			}
		}
	}()
	return entries
}

// news is one entry of the chain, or a batch of reads, which each follower decodes in its own time.
type news struct {
	entry *Entry
	lines []byte
	bytes int64
}

type follower struct {
	filter  Filter
	backlog chan news
	bytes   atomic.Int64
	drop    func()
}

type followers struct{ all sync.Map }

func (fs *followers) each(visit func(*follower)) {
	for key := range fs.all.Range {
		if f, ok := key.(*follower); ok {
			visit(f)
		}
	}
}

func (fs *followers) entry(d *draft) {
	whole := sync.OnceValue(d.whole)
	fs.each(func(f *follower) {
		if f.filter.Matches(&d.Entry) {
			f.offer(news{entry: whole(), bytes: int64(textBytes(whole().Statements))})
		}
	})
}

// lines borrows a batch.
func (fs *followers) lines(batch []byte) {
	shared := sync.OnceValue(func() []byte { return bytes.Clone(batch) })
	fs.each(func(f *follower) {
		if f.filter.admitsReads() {
			f.offer(news{lines: shared(), bytes: int64(len(batch))})
		}
	})
}

func (f *follower) offer(n news) {
	// What was queued before counts, so that one huge statement drops nobody.
	if f.bytes.Add(n.bytes)-n.bytes > maxBacklogBytes {
		f.drop()
		return
	}
	select {
	case f.backlog <- n:
	default:
		f.drop()
	}
}

func (f *follower) deliver(ctx context.Context, n news, entries chan<- Entry) {
	f.bytes.Add(-n.bytes)
	send := func(e *Entry) {
		select {
		case entries <- *e:
		case <-ctx.Done():
		}
	}
	if n.entry != nil && ctx.Err() == nil {
		send(n.entry)
	}
	var s summary
	for line := range bytes.Lines(n.lines) {
		if ctx.Err() != nil || s.read(line) != nil || !f.filter.mayMatch(&s) {
			continue
		}
		if r, err := decodeRecord(line); err == nil && f.filter.spans(r.Time) {
			send(&r.Entry)
		}
	}
}
