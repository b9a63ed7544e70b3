package pgwire

import (
	"sync/atomic"

	"writegate/classify"
)

// maxNameBytes is how much of a statement's or a portal's name the server looks at.
const maxNameBytes = 63

// statement is a prepared statement.
type statement struct {
	name string
	// sql is the client's text in UTF-8. The server may have been given another: see substituted.
	sql      []byte
	declared []uint32

	verdict    *classify.Verdict
	generation uint64
	// executes says that the text names another prepared statement, so no verdict on it lasts.
	executes bool

	// types and columns are what the server said when asked. The pump writes them.
	types   []uint32
	columns []column
	// parsed says that the server has it. guessed are the types that the proxy asked for, perhaps
	// before that.
	parsed  atomic.Bool
	asked   bool
	guessed []uint32
}

// ParamType is the type of parameter i, or 0 if it is not known.
func (s *statement) ParamType(i int) uint32 {
	switch {
	case i < len(s.types):
		return s.types[i]
	case i < len(s.guessed):
		return s.guessed[i]
	case i < len(s.declared):
		return s.declared[i]
	default:
		return 0
	}
}

// portal is a statement with values bound to it.
type portal struct {
	statement *statement
	verdict   *classify.Verdict
	// bind is a copy of the Bind's body. A read's is left out when it is large.
	bind []byte
	// tick is session.tick as of the portal's last use.
	tick uint64

	// grant and part place the portal in a permitted request.
	grant   *grant
	part    int
	started bool
	// target is the session that a pg_cancel_backend aims at, or 0.
	target uint64
	// rest is what a bounded write returned beyond the row limit of its first Execute.
	rest []byte
}

// change is a Parse, Bind or Close whose success decides what a name means.
type change interface{ resolve(ok bool) }

// The states of a version.
const (
	unanswered uint32 = iota
	accepted
	dropped
)

// version is one meaning of a name. Until the server answers, the one before it may still hold.
type version[T any] struct {
	value  *T
	epoch  uint64
	state  atomic.Uint32
	before atomic.Pointer[version[T]]
}

func (v *version[T]) resolve(ok bool) {
	if ok {
		v.state.Store(accepted)
		v.before.Store(nil)
		return
	}
	v.before.Store(v.before.Load().live())
	v.state.Store(dropped)
}

// live skips the versions that the server did not accept.
func (v *version[T]) live() *version[T] {
	for v != nil && v.state.Load() == dropped {
		v = v.before.Load()
	}
	return v
}

// names mirrors the server's prepared statements or its portals. An epoch is the messages between
// two Syncs. Within one, an unanswered version can be trusted: if it fails, the server skips
// whatever relies on it. Across epochs the answer must be awaited.
type names[T any] struct {
	unnamed *version[T]
	named   map[string]*version[T]
	sets    int
}

// get gives a name's meaning, or nil if it has none. sure is false if an answer must come first.
func (n *names[T]) get(name []byte, epoch uint64) (value *T, sure bool) {
	v := n.unnamed
	if len(name) > 0 {
		v = n.named[string(name[:min(len(name), maxNameBytes)])]
	}
	for v = v.live(); v != nil; v = v.live() {
		if state := v.state.Load(); state != dropped {
			return v.value, state == accepted || v.epoch == epoch
		}
	}
	return nil, true
}

// set gives a name a meaning, or with nil takes it away, subject to the change's resolution.
func (n *names[T]) set(name []byte, value *T, epoch uint64) change {
	v := &version[T]{value: value, epoch: epoch}
	if len(name) == 0 {
		v.before.Store(n.unnamed.live())
		n.unnamed = v
		return v
	}
	if n.named == nil {
		n.named = make(map[string]*version[T])
	}
	n.sets++
	if n.sets > 64+len(n.named)/2 {
		n.prune()
	}
	key := string(name[:min(len(name), maxNameBytes)])
	v.before.Store(n.named[key].live())
	n.named[key] = v
	return v
}

// prune forgets the names that surely mean nothing.
func (n *names[T]) prune() {
	n.sets = 0
	for key, v := range n.named {
		v = v.live()
		if v == nil || v.value == nil && v.state.Load() == accepted {
			delete(n.named, key)
		}
	}
}

// weigh sums a measure over the values that have names.
func (n *names[T]) weigh(size func(*T) int) (total int) {
	for _, v := range n.named {
		v = v.live()
		if v != nil && v.value != nil {
			total += size(v.value)
		}
	}
	return total
}
