package audit

import (
	"hash/maphash"
	"maps"
	"math"
	"os"
	"slices"
	"sync"

	"writegate/internal/activity"
)

const (
	// A block is the lines that end in one stretch of so many bytes of a file.
	blockBytes = 256 << 10
	// identityBytes covers the id of a file's first line, which no other file has.
	identityBytes = 72
	digestBits    = 4096
)

// digest says what a block may hold, so that a search can pass over it. The digester or a search makes it once
// the block is full, so recording a read pays nothing for it.
type digest struct {
	// oldest is the earliest Time of its lines, and logged the latest Logged, in microseconds.
	oldest, logged int64
	// values is a Bloom filter of its lines' connections, agents, kinds, statuses and tables.
	values [digestBits / 64]uint64
}

// field tells apart equal values of different fields.
type field uint64

const (
	connectionField field = iota + 1
	agentField
	kindField
	statusField
	tableField
)

var digestSeed = maphash.MakeSeed()

// bitsOf gives the two bits that stand for a value.
func bitsOf(f field, value []byte) [2]uint64 {
	hash := maphash.Bytes(digestSeed, value)
	return [2]uint64{(hash + uint64(f)) % digestBits, (hash>>32 + uint64(f)) % digestBits}
}

func newDigest() *digest { return &digest{oldest: math.MaxInt64} }

func (d *digest) add(f field, value []byte) {
	for _, bit := range bitsOf(f, value) {
		d.values[bit/64] |= 1 << (bit % 64)
	}
}

func (d *digest) addLine(s *summary, tables []activity.TableName) {
	d.oldest, d.logged = min(d.oldest, parseTime(s.time).UnixMicro()), max(d.logged, parseTime(s.logged).UnixMicro())
	d.add(connectionField, s.connection)
	d.add(agentField, s.agent)
	d.add(kindField, s.kind)
	d.add(statusField, s.status)
	for _, table := range tables {
		d.add(tableField, []byte(table.Name))
	}
}

func (d *digest) mayHave(f field, value string) bool {
	bits := bitsOf(f, []byte(value))
	return value == "" || d.values[bits[0]/64]&(1<<(bits[0]%64)) != 0 && d.values[bits[1]/64]&(1<<(bits[1]%64)) != 0
}

func (d *digest) mayMatch(filter *activity.Filter, table activity.TableName) bool {
	switch {
	case !filter.Until.IsZero() && d.oldest > filter.Until.UnixMicro():
		return false
	case filter.Before.ID != "" && d.oldest > filter.Before.Time.UnixMicro():
		return false
	case filter.Kind != nil && !d.mayHave(kindField, filter.Kind.String()):
		return false
	}
	return d.mayHave(connectionField, filter.Connection) && d.mayHave(agentField, filter.Agent) &&
		d.mayHave(statusField, string(filter.Status)) && d.mayHave(tableField, table.Name)
}

type blockName struct {
	file   string
	number int64
}

// digests has the digests of the files that rotation has not yet deleted.
type digests struct {
	mu  sync.Mutex
	all map[blockName]*digest
}

func identityOf(file *os.File) string {
	var start [identityBytes]byte
	n, _ := file.ReadAt(start[:], 0) // a shorter file has no full block
	return string(start[:n])
}

func (ds *digests) get(name blockName) *digest {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	return ds.all[name]
}

func (ds *digests) put(name blockName, d *digest) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if ds.all == nil {
		ds.all = map[blockName]*digest{}
	}
	ds.all[name] = d
}

// keepOnly forgets the digests of other files.
func (ds *digests) keepOnly(files rotation) {
	var identities []string
	for _, file := range files {
		identities = append(identities, identityOf(file))
	}
	ds.mu.Lock()
	defer ds.mu.Unlock()
	maps.DeleteFunc(ds.all, func(name blockName, _ *digest) bool { return !slices.Contains(identities, name.file) })
}
