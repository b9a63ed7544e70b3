package gate

import (
	"hash/maphash"
	"math/rand/v2"
	"sync/atomic"

	"writegate/classify"
)

const (
	cachedVerdicts = 4096
	// verdictWays is the number of places in which one key may be kept.
	verdictWays = 8
)

// verdictCache keeps verdicts by key, and takes no lock.
type verdictCache struct {
	seed maphash.Seed
	sets [cachedVerdicts / verdictWays][verdictWays]atomic.Pointer[cachedVerdict]
}

type cachedVerdict struct {
	hash    uint64
	key     string
	verdict *classify.Verdict
	// used says that it has been found since its set was last short of room.
	used atomic.Bool
}

func newVerdictCache() *verdictCache { return &verdictCache{seed: maphash.MakeSeed()} }

// get gives nil if the key is not kept.
func (c *verdictCache) get(key []byte) *classify.Verdict {
	hash := maphash.Bytes(c.seed, key)
	set := &c.sets[hash%uint64(len(c.sets))]
	for i := range set {
		if entry := set[i].Load(); entry != nil && entry.hash == hash && entry.key == string(key) {
			if !entry.used.Load() {
				entry.used.Store(true)
			}
			return entry.verdict
		}
	}
	return nil
}

// add takes an empty place, or else that of an entry which has not been used lately.
func (c *verdictCache) add(key []byte, verdict *classify.Verdict) {
	fresh := &cachedVerdict{hash: maphash.Bytes(c.seed, key), key: string(key), verdict: verdict}
	set := &c.sets[fresh.hash%uint64(len(c.sets))]
	for i := range set {
		if set[i].CompareAndSwap(nil, fresh) {
			return
		}
	}
	place := rand.N(verdictWays)
	for range verdictWays {
		if !set[place].Load().used.Swap(false) {
			break
		}
		place = (place + 1) % verdictWays
	}
	set[place].Store(fresh)
}
