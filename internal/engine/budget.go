package engine

import (
	"runtime"
	"slices"
	"sync"
	"weak"
)

const (
	// sharedBytes is the memory that all sessions share, beyond SmallRequestBytes each.
	sharedBytes = 512 << 20
	// sessionBytes allows a request of the largest size to be prepared, and then given as much again in values.
	sessionBytes = 3 * MaxRequestBytes
	// blockBytes is the unit in which memory is drawn, so that many small claims take few draws.
	blockBytes = SmallRequestBytes
	// copies is how often a client's bytes are in memory at once: as they came, and as text for the classifier.
	copies = 2
)

var (
	errOverloaded = Deny(Overloaded, "the proxy's memory is taken up by large requests and prepared statements; "+
		"try again, send smaller ones, or close prepared statements")
	errSessionFull = Deny(Overloaded, "the session's prepared statements hold too much memory; close some")
	errNeverFits   = Deny(TooLarge, "the request needs more memory than the proxy has for all its sessions; send it in smaller parts")
)

// Memory is the process's one budget for all that clients make it hold.
type Memory struct {
	mu   sync.Mutex
	used int
	// kept are the claims that last as long as some value does. swept is their number after the last sweep.
	kept  []claim
	swept int

	// collecting has one session at a time look for garbage.
	collecting sync.Mutex
}

type claim struct {
	budget *Budget
	bytes  int
	alive  func() bool
}

// NewMemory makes one.
func NewMemory() *Memory { return &Memory{} }

// sweep ends the claims whose values have been collected. The caller holds mu.
func (m *Memory) sweep() {
	m.kept = slices.DeleteFunc(m.kept, func(c claim) bool {
		if c.alive() {
			return false
		}
		m.used, c.budget.kept = m.used-c.bytes, c.budget.kept-c.bytes
		return true
	})
	m.swept = len(m.kept)
}

// attempt runs draw under mu. If that finds no room, it collects the garbage and runs it again.
func (m *Memory) attempt(draw func() bool) *Denial {
	m.mu.Lock()
	drawn, mayFree := draw(), len(m.kept) > 0
	m.mu.Unlock()
	if !drawn && mayFree {
		m.collecting.Lock()
		defer m.collecting.Unlock()
		runtime.GC()
		m.mu.Lock()
		defer m.mu.Unlock()
		m.sweep()
		drawn = draw()
	}
	if !drawn {
		return errOverloaded
	}
	return nil
}

// Budget counts the bytes that one session keeps for its client. Its first block is free, so that ordinary
// work goes on when the process has no more. Take and Give belong to the session's goroutine.
type Budget struct {
	memory *Memory
	used   int
	// kept is guarded by the memory's mutex.
	kept int
}

// NewBudget starts a session's count.
func (m *Memory) NewBudget() *Budget { return &Budget{memory: m} }

func drawn(used int) int { return max(used-1, 0) / blockBytes * blockBytes * copies }

// Take claims n more bytes, or says why it cannot.
func (b *Budget) Take(n int) *Denial {
	if b.used+n > sessionBytes {
		return errSessionFull
	}
	if m, more := b.memory, drawn(b.used+n)-drawn(b.used); more > 0 {
		denial := m.attempt(func() bool {
			fits := m.used+more <= sharedBytes
			if fits {
				m.used += more
			}
			return fits
		})
		if denial != nil {
			return denial
		}
	}
	b.used += n
	return nil
}

// Give returns n bytes.
func (b *Budget) Give(n int) {
	if less := drawn(b.used) - drawn(b.used-n); less > 0 {
		b.memory.mu.Lock()
		b.memory.used -= less
		b.memory.mu.Unlock()
	}
	b.used -= n
}

// Used is what the session has taken and not given back.
func (b *Budget) Used() int { return b.used }

// Keep claims n bytes for as long as anything refers to owner, which may outlive the session. It is for
// values with no one place at which they end, and may be called from any goroutine.
func Keep[T any](b *Budget, owner *T, n int) *Denial {
	if n > sharedBytes {
		return errNeverFits
	}
	m, pointer := b.memory, weak.Make(owner)
	return m.attempt(func() bool {
		if len(m.kept) > 2*m.swept+1024 {
			m.sweep()
		}
		if m.used+n > sharedBytes && b.kept+n > blockBytes {
			return false
		}
		m.used, b.kept = m.used+n, b.kept+n
		m.kept = append(m.kept, claim{b, n, func() bool { return pointer.Value() != nil }})
		return true
	})
}

// HeldResult is the room for a result that is kept from the client. It is given back by being dropped.
type HeldResult struct{ room *[64]byte }

// Fits reports whether a result of that size may be held. If not, it streams.
func (h *HeldResult) Fits(b *Budget, size int) bool {
	if size > SmallRequestBytes && h.room == nil {
		// A buffer that grows has its old self beside it for a while.
		if room := new([64]byte); Keep(b, room, 2*MaxHeldResultBytes) == nil {
			h.room = room
		}
	}
	return size <= SmallRequestBytes || h.room != nil && size <= MaxHeldResultBytes
}
