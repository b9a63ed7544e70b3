package proxy

import "sync"

// changes tells watchers that something is different. A signal not yet taken stands for later ones.
type changes struct{ watchers sync.Map }

func (c *changes) subscribe() (<-chan struct{}, func()) {
	watcher := make(chan struct{}, 1)
	c.watchers.Store(watcher, nil)
	return watcher, func() { c.watchers.Delete(watcher) }
}

func (c *changes) signal() {
	for watcher := range c.watchers.Range {
		select {
		case watcher.(chan struct{}) <- struct{}{}:
		default:
		}
	}
}
