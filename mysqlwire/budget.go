package mysqlwire

import "writegate/internal/engine"

// budgetBlock is the unit in which memory is reserved, so that many small claims make few calls.
const budgetBlock = engine.SmallRequestBytes

// budget counts the bytes that a session keeps for its client: the request, prepared texts and long
// data. The first block is free.
type budget struct {
	used     int
	releases []func()
}

func (b *budget) take(gate engine.Session, n int) *engine.Denial {
	// A request of the largest size may be prepared, and then given as much again in values.
	if b.used+n > 3*engine.MaxRequestBytes {
		return engine.Deny(engine.Overloaded, "the session's prepared statements hold too much memory; close some")
	}
	for b.used+n > (len(b.releases)+1)*budgetBlock {
		release, denial := gate.Reserve(budgetBlock)
		if denial != nil {
			b.give(0)
			return denial
		}
		b.releases = append(b.releases, release)
	}
	b.used += n
	return nil
}

func (b *budget) give(n int) {
	b.used -= n
	for last := len(b.releases) - 1; last >= 0 && b.used <= (last+1)*budgetBlock; last-- {
		b.releases[last]()
		b.releases = b.releases[:last]
	}
}
