package proxy

import (
	"context"
	"sync"
	"syscall"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// maxLogins bounds the clients that are connected and have not logged in.
const maxLogins = 4096

// pendingLogins holds the clients that have not logged in. When it is full the one that has waited longest
// makes room, so that clients which never finish cannot keep out one that would.
type pendingLogins struct {
	size int

	mu      sync.Mutex
	last    uint64
	waiting *simplelru.LRU[uint64, context.CancelFunc]
}

// newPendingLogins leaves most descriptors to sessions and files: an access file that cannot be opened locks
// every connection.
func newPendingLogins() *pendingLogins {
	l := &pendingLogins{size: maxLogins}
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil {
		l.size = int(min(max(files.Cur/4, 1), maxLogins))
	}
	l.waiting, _ = simplelru.NewLRU[uint64, context.CancelFunc](l.size, nil)
	return l
}

// enter gives a client a place until it calls leave. evict is called if it loses that place first.
func (l *pendingLogins) enter(evict context.CancelFunc) (leave func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting.Len() == l.size {
		_, evictOldest, _ := l.waiting.RemoveOldest()
		evictOldest()
	}
	l.last++
	place := l.last
	l.waiting.Add(place, evict)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.waiting.Remove(place)
	}
}
