package gate

import (
	"context"
	"sync"
	"time"

	"writegate/internal/config"
	"writegate/internal/engine"
)

const (
	// spareLife is how long a spare is kept, and the longest pause within a streak of logins.
	spareLife = time.Second
	// spareStreak is how many like logins in a row earn a spare.
	spareStreak = 8
)

// spares follows each agent's latest logins.
type spares struct {
	mu      sync.Mutex
	streaks map[spareOwner]*streak
}

type spareOwner struct{ connection, agent string }

// streak is a run of logins that asked for the same, under one config.
type streak struct {
	key    string
	config *config.Config
	length int
	last   time.Time
	// offer is nil unless there is a spare. It gives that, or is closed. cancel ends the spare.
	offer  chan engine.Spare
	cancel context.CancelFunc
}

func (k *streak) drop() {
	if k.offer != nil {
		k.cancel()
		k.offer = nil
	}
}

// TakeSpare implements engine.Spares.
func (s *Session) TakeSpare(ctx context.Context, key string) (spare engine.Spare, another bool) {
	offer, another := s.noteLogin(key)
	if offer != nil {
		select {
		case spare = <-offer:
		case <-ctx.Done():
		}
	}
	return spare, another
}

func (s *Session) noteLogin(key string) (offer chan engine.Spare, another bool) {
	g, owner := s.gate(), spareOwner{s.connection.Name, s.Client.Agent}
	g.spares.mu.Lock()
	defer g.spares.mu.Unlock()
	k := g.spares.streaks[owner]
	if k == nil || k.key != key || k.config != g.Config() || time.Since(k.last) > spareLife {
		if k != nil {
			k.drop()
		}
		k = &streak{key: key, config: g.Config()}
		if g.spares.streaks == nil {
			g.spares.streaks = map[spareOwner]*streak{}
		}
		g.spares.streaks[owner] = k
	}
	k.length, k.last = k.length+1, time.Now()
	if another = k.length >= spareStreak; another {
		k.length = 0 // KeepSpare restores it, so a spare that goes to waste must be earned again
	}
	offer, k.offer = k.offer, nil
	return offer, another
}

// KeepSpare implements engine.Spares.
func (s *Session) KeepSpare(key string, open func(context.Context) engine.Spare) {
	g, c := s.gate(), s.connection
	g.spares.mu.Lock()
	defer g.spares.mu.Unlock()
	k := g.spares.streaks[spareOwner{c.Name, s.Client.Agent}]
	if k == nil || k.key != key || k.offer != nil || !c.hasRoomForSpare() {
		return
	}
	// It is cancelled and has no deadline, so that a slow login does not count as a failed one.
	ctx, cancel := context.WithCancel(g.admitting)
	offer := make(chan engine.Spare)
	k.length, k.offer, k.cancel = spareStreak, offer, cancel
	g.background.Go(func() {
		defer cancel()
		defer close(offer)
		defer time.AfterFunc(spareLife, cancel).Stop()
		if c.Settings().MaxSessions == 0 {
			c.learnLimits()
			c.makeRoom()
		}
		if spare := open(ctx); spare != nil {
			select {
			case offer <- spare:
			case <-ctx.Done():
				spare.Discard()
			}
		}
	})
}

// hasRoomForSpare allows spares only while they and all sessions fill less than half of the connection's limit,
// so that none is in the way of a client. The caller holds the spares' mutex.
func (c *Connection) hasRoomForSpare() bool {
	most := c.Settings().MaxSessions
	if most == 0 {
		most = defaultSessions(c.limits.get())
	}
	room := most / 2
	for _, k := range c.gate.spares.streaks {
		if k.offer != nil && time.Since(k.last) < 2*spareLife {
			room--
		}
	}
	for range c.gate.allSessions {
		if room--; room <= 0 {
			break
		}
	}
	return room > 0
}

// makeRoom ends the spares, if sessions need their places.
func (c *Connection) makeRoom() {
	all := &c.gate.spares
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.streaks) > 0 && !c.hasRoomForSpare() {
		for _, k := range all.streaks {
			k.drop()
		}
	}
}
