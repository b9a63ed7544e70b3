package gate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/config"
	"writegate/internal/contention"
	"writegate/internal/engine"
	"writegate/internal/store"
)

// What a gate does only when it shares its store with other proxies.

const (
	// sessionsPerProxy spaces the session ids of proxies, so that the leading digits are the proxy's number.
	sessionsPerProxy = 1_000_000_000
	// startTime is how long an approval waits to hear that another proxy has started the request.
	startTime = 15 * time.Second
	// fenceTime bounds the ending of one database session of a departed proxy.
	fenceTime = 5 * time.Second
	// clockSkew is how far apart two proxies' clocks may be.
	clockSkew = 10 * time.Second
)

var errStoreReachable = engine.Deny(engine.UpstreamDown, "this connection is misconfigured; the proxy's log says how")

// Cluster is the store if other proxies share it, and otherwise nil.
func (g *Gate) Cluster() store.Cluster { return g.cluster }

func (g *Gate) newSessionID() uint64 {
	if g.cluster == nil {
		return g.lastSession.Add(1)
	}
	return g.cluster.Self().Number*sessionsPerProxy + g.lastSession.Add(1)%sessionsPerProxy
}

// ProxyOf gives the number of the proxy that has a session.
func ProxyOf(session uint64) uint64 { return session / sessionsPerProxy }

// passwordKey is a key that the store never sees.
func (g *Gate) passwordKey() []byte {
	if g.cluster == nil {
		return g.secret
	}
	return g.cluster.Secret()
}

// HeldElsewhere reports whether another proxy has the call that waits for a request.
func (g *Gate) HeldElsewhere(r *approvals.Request) bool {
	return g.cluster != nil && r.Waiting() && r.Call != "" && r.Owner != g.owner
}

// Enforce holds the sessions to a change that another proxy has made, and returns once they are.
func (c *Connection) Enforce() {
	c.changing.Lock()
	pending := c.review()
	c.changing.Unlock()
	awaitAll(pending)
}

// recordDeadline records that a deadline has passed, and reports whether this proxy is the first to. Every
// proxy gives the record the same id.
func (c *Connection) recordDeadline(deadline time.Time, reason string) (first bool) {
	action := c.action("", "lock", reason)
	sum := sha256.Sum256(fmt.Appendln(nil, c.Name, deadline.UnixMicro(), reason))
	action.ID = hex.EncodeToString(sum[:])[:len(action.ID)]
	record := func() error { return c.gate.recorder.put(action, store.Synced) }
	err := record()
	if failure(err) {
		c.gate.recorder.owe(record)
	}
	return !errors.Is(err, store.ErrChanged)
}

// settle waits until the access holds on every proxy, and the transactions of departed ones have ended.
func (g *Gate) settle() error {
	if g.cluster == nil {
		return nil
	}
	err := g.cluster.Settle(g.ctx)
	if err == nil {
		err = g.reap()
	}
	if err != nil {
		return fmt.Errorf("the change is saved, but is not known to hold on every proxy yet: %w", err)
	}
	return nil
}

// reap ends what departed proxies have left unfinished. The first call also finds what a move into the store has left.
func (g *Gate) reap() error {
	g.reaping.Lock()
	defer g.reaping.Unlock()
	members, err := g.cluster.Members(g.ctx)
	if err != nil {
		return err
	}
	departed := slices.DeleteFunc(members, func(m store.Member) bool { return !m.Departed })
	if len(departed) == 0 && g.reaped {
		return nil
	}
	if err := g.abandonOrphans(); err != nil {
		return err
	}
	g.reaped = true
	for _, m := range departed {
		g.Log.Info("another proxy has left", "proxy", m.Name)
		err = cmp.Or(err, g.cluster.Forget(g.ctx, m.Owner))
	}
	return err
}

// release makes sure that nobody can go on with another owner's request. It gives errSkip if that owner may.
func (g *Gate) release(r *approvals.Request) error {
	switch {
	case g.cluster == nil:
		return nil
	case r.Unattended() && r.Joinable() && r.Card != nil:
		return errSkip // the other proxies can read its passwords
	case !r.Live() && r.Outcome != activity.Uncommitted:
		return errSkip
	}
	members, err := g.cluster.Members(g.ctx)
	if err != nil {
		return g.recorder.note(err)
	}
	if slices.ContainsFunc(members, func(m store.Member) bool { return m.Owner == r.Owner && !m.Departed }) {
		return errSkip
	}
	if err := g.fence(r); err != nil {
		return fmt.Errorf("%w, of request %s: %w", errUnfenced, r.ID, err)
	}
	return nil
}

var errUnfenced = errors.New("a proxy that has left may still have a database session")

// fence ends the database session in which a departed proxy was writing. That proxy may only be frozen, between
// its last look at the lock and its COMMIT, and meanwhile its transaction keeps its row locks.
func (g *Gate) fence(r *approvals.Request) error {
	settings, known := g.Config().Connections[r.Connection]
	if !known || r.Backend.ID == 0 {
		return nil
	}
	upstream := settings.Upstream
	if account, own := settings.Accounts[r.Agent]; own {
		upstream = upstream.As(account)
	}
	upstream.Logins = config.NewLogins(func() {})
	ctx, done := context.WithTimeout(g.ctx, fenceTime)
	defer done()
	return contention.End(ctx, upstream, r.Backend.Server, r.Backend.ID, time.Since(r.LastActive())-clockSkew)
}

// awaitStart follows an approval that another proxy's call is to run, and says so if it does not.
func (g *Gate) awaitStart(approved *approvals.Request) error {
	record := approved
	for began := time.Now(); record.Status == activity.Approved && record.Call == approved.Call; {
		waited := time.Since(began)
		if waited > startTime {
			return errors.New("the request is approved, but the proxy that holds it has not started it yet")
		}
		time.Sleep(min(time.Millisecond+waited/4, 100*time.Millisecond))
		var err error
		if record, err = g.Store.Head(g.ctx, approved.ID); err != nil {
			return fmt.Errorf("the request is approved, but whether it ran is not known: %w", err)
		}
	}
	if record.Outcome == "" && record.Error != "" {
		return fmt.Errorf("the request did not run: %s", strings.TrimPrefix(record.Error, engine.DenialPrefix))
	}
	return nil
}

// keepFromStore ends a session whose login has led to the store's own server. The start checks for that, but
// an address can come to lead elsewhere.
func (s *Session) keepFromStore(server string) {
	if cluster := s.gate().cluster; cluster != nil && cluster.OnServer(server) {
		s.log().Error(config.ReachableStore(s.connection.Name).Error())
		s.End(errStoreReachable)
		s.abort(errStoreReachable)
	}
}
