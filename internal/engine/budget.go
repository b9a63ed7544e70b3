package engine

import "golang.org/x/sync/semaphore"

const (
	// sharedBytes is the memory that all sessions share, beyond SmallRequestBytes each.
	sharedBytes = 4 * MaxRequestBytes
	// sessionBytes allows a request of the largest size to be prepared, and then given as much again in values.
	sessionBytes = 3 * MaxRequestBytes
	// blockBytes is the unit in which memory is drawn, so that many small claims take few draws.
	blockBytes = SmallRequestBytes
)

var (
	errOverloaded  = Deny(Overloaded, "too many large requests are in progress; try again, or send smaller ones")
	errSessionFull = Deny(Overloaded, "the session's prepared statements hold too much memory; close some")
)

// Memory is the process's memory for clients' text and values.
type Memory struct{ blocks *semaphore.Weighted }

// NewMemory makes one.
func NewMemory() *Memory { return &Memory{semaphore.NewWeighted(sharedBytes / blockBytes)} }

// Budget counts the bytes that one session keeps for its client. Its first block is free. It belongs to
// the session's goroutine.
type Budget struct {
	memory *Memory
	used   int
}

// NewBudget starts a session's count.
func (m *Memory) NewBudget() *Budget { return &Budget{memory: m} }

func drawn(used int) int64 { return int64(max(used-1, 0) / blockBytes) }

// Take claims n more bytes, or says why it cannot.
func (b *Budget) Take(n int) *Denial {
	if b.used+n > sessionBytes {
		return errSessionFull
	}
	if more := drawn(b.used+n) - drawn(b.used); more > 0 && !b.memory.blocks.TryAcquire(more) {
		return errOverloaded
	}
	b.used += n
	return nil
}

// Give returns n bytes.
func (b *Budget) Give(n int) {
	if less := drawn(b.used) - drawn(b.used-n); less > 0 {
		b.memory.blocks.Release(less)
	}
	b.used -= n
}

// Used is what the session has taken and not given back.
func (b *Budget) Used() int { return b.used }
