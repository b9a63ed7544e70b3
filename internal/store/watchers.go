package store

import (
	"context"
	"sync"
)

// watchBacklog is how far a watcher may fall behind.
const watchBacklog = 8192

// Watchers gives an implementation its Watch.
type Watchers struct {
	mu       sync.Mutex
	channels map[chan Change]struct{}
}

// Watch implements Requests.
func (w *Watchers) Watch(ctx context.Context) <-chan Change {
	changes := make(chan Change, watchBacklog)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.channels == nil {
		w.channels = map[chan Change]struct{}{}
	}
	w.channels[changes] = struct{}{}
	context.AfterFunc(ctx, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.drop(changes)
	})
	return changes
}

// Tell gives a change to every watcher.
func (w *Watchers) Tell(change Change) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for changes := range w.channels {
		select {
		case changes <- change:
		default:
			w.drop(changes)
		}
	}
}

func (w *Watchers) drop(changes chan Change) {
	if _, watching := w.channels[changes]; watching {
		delete(w.channels, changes)
		close(changes)
	}
}

// DropAll closes every watcher's channel, for a store that may have missed changes.
func (w *Watchers) DropAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for changes := range w.channels {
		w.drop(changes)
	}
}
