package pgwire

import (
	"context"
	"fmt"
	"time"

	"writegate/internal/engine"
	"writegate/pgwire/dial"
)

// spareTime is how long a spare has to answer.
const spareTime = 250 * time.Millisecond

// warmUp has a new backend load what any query by a key needs, so that the client's first one does not wait for that.
const warmUp = `SELECT attname FROM pg_catalog.pg_attribute
	WHERE attrelid OPERATOR(pg_catalog.=) 1259 AND attndims OPERATOR(pg_catalog.=) 1 ORDER BY 1 LIMIT 1`

// spare implements engine.Spare.
type spare struct {
	*dial.Session
	// mark is the server's from before the spare logged in.
	mark string
}

func (s spare) Discard() {
	ctx, cancel := context.WithTimeout(context.Background(), spareTime)
	defer cancel()
	s.Leave(ctx)
}

// current reports whether the spare is alive, and is what a login now would give.
func (s spare) current(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, spareTime)
	defer cancel()
	mark, err := s.Mark(ctx)
	return err == nil && mark == s.mark
}

// connect gives a database session that no client has used: the agent's spare, or else a new one.
func (s *session) connect(ctx context.Context, options dial.Options) (*dial.Session, error) {
	upstream, spares := s.gate.Upstream, s.gate.Spares
	if spares == nil || upstream.Logins.Pooled.Load() {
		return dial.Connect(ctx, upstream, options)
	}
	key := fmt.Sprintf("%q", options.Settings)
	kept, another := spares.TakeSpare(ctx, key)
	taken, found := kept.(spare)
	if found && !taken.current(ctx) {
		taken.Discard()
		found, another = false, false
	}
	if !found {
		var err error
		if taken.Session, err = dial.Connect(ctx, upstream, options); err != nil || !another {
			return taken.Session, err
		}
		if taken.mark, _ = taken.Mark(ctx); taken.mark == "" {
			return taken.Session, nil // the client's own first statement meets whatever is wrong
		}
	}
	spares.KeepSpare(key, func(ctx context.Context) engine.Spare {
		opened, err := dial.Connect(ctx, upstream, options)
		if err != nil {
			return nil
		}
		ready := spare{opened, taken.mark}
		if opened.Exec(ctx, warmUp).Close() != nil {
			ready.Discard()
			return nil
		}
		return ready
	})
	return taken.Session, nil
}
