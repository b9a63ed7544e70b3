package config

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// After a refusal the same password waits for firstPause, and then three times as long at each refusal.
	firstPause, maxPause = 3 * time.Second, 5 * time.Minute
	// Logins go one at a time unless one has succeeded this lately, so that a crowd tries a stale password once.
	provenFor = time.Second
	// maxTurnWait keeps a login that hangs from holding up the others.
	maxTurnWait = 2 * time.Second
)

// RefusedError is a server's refusal of the account or its password.
type RefusedError struct{ Err error }

func (e *RefusedError) Error() string { return e.Err.Error() }
func (e *RefusedError) Unwrap() error { return e.Err }

// SettingError is a server's refusal of something that one client asked for. Other logins may succeed.
type SettingError struct{ Err error }

func (e *SettingError) Error() string { return e.Err.Error() }
func (e *SettingError) Unwrap() error { return e.Err }

// Logins remembers how one account's logins have gone, for all that log in with it.
type Logins struct {
	// Pooled says that a pooler answered the last login.
	Pooled atomic.Bool
	// OptionalRefused says that the server has refused the settings that a session can do without.
	OptionalRefused atomic.Bool

	changed func()
	turn    chan struct{}
	// host is the index of the host to try first.
	host atomic.Int32

	mu sync.Mutex
	// failure is how the last login went, and ended is when.
	failure error
	ended   time.Time
	// refusal is the server's answer to the password stale, which is not sent again before retry.
	refusal error
	stale   string
	pause   time.Duration
	retry   time.Time
}

// NewLogins makes an empty memory. changed is called when logins begin or cease to fail.
func NewLogins(changed func()) *Logins {
	return &Logins{changed: changed, turn: make(chan struct{}, 1), failure: errors.New("it has not answered yet")}
}

// Last says when the last login ended, and why it failed, if it did.
func (l *Logins) Last() (time.Time, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ended, l.failure
}

// Resume lets a refused password be tried again at once.
func (l *Logins) Resume() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refusal, l.pause = nil, 0
}

// LogIn reads the password, and calls attempt for each host in turn until one succeeds. attempt gets
// an upstream with a single host, and must ask it whether it Accepts the server.
func (u Upstream) LogIn(ctx context.Context, attempt func(context.Context, Upstream) error) (err error) {
	if u.Logins == nil {
		u.Logins = NewLogins(func() {})
	}
	logins := u.Logins
	if u.PasswordSource.given() {
		if u.Password, err = u.PasswordSource.read(ctx); err != nil {
			logins.note(ctx, "", err)
			return err
		}
	}
	defer logins.takeTurn(ctx)()
	if err := logins.paused(u.Password); err != nil {
		return err
	}
	err = u.tryHosts(ctx, attempt)
	logins.note(ctx, u.Password, err)
	return err
}

// tryHosts starts with the host that answered last, so that a dead one costs its timeout only once.
func (u Upstream) tryHosts(ctx context.Context, attempt func(context.Context, Upstream) error) error {
	hosts, first := u.Hosts(), int(u.Logins.host.Load())
	roles := []Role{u.Role}
	if u.Role == PreferStandby {
		roles = []Role{Standby, AnyRole}
	}
	var failures error
	for _, role := range roles {
		failures = nil
		for n := range hosts {
			i, one := (first+n)%len(hosts), u
			one.Host, one.Port, one.OtherHosts, one.Role = hosts[i].Host, hosts[i].Port, nil, role
			limited, cancel := context.WithTimeout(ctx, u.LoginTimeout())
			err := attempt(limited, one)
			cancel()
			switch {
			case err == nil:
				u.Logins.host.Store(int32(i))
				return nil
			case isA[*RefusedError](err), isA[*SettingError](err), errors.Is(ctx.Err(), context.Canceled):
				return err
			case ctx.Err() != nil:
				u.Logins.host.Store(int32((i + 1) % len(hosts)))
				return err
			case failures == nil:
				failures = err
			default:
				failures = fmt.Errorf("%w; %w", failures, err)
			}
		}
	}
	return failures
}

func isA[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func (l *Logins) proven() bool {
	ended, failure := l.Last()
	return failure == nil && time.Since(ended) < provenFor
}

func (l *Logins) takeTurn(ctx context.Context) (done func()) {
	if l.proven() {
		return func() {}
	}
	select {
	case l.turn <- struct{}{}:
		if !l.proven() {
			return func() { <-l.turn }
		}
		<-l.turn
	case <-time.After(maxTurnWait):
	case <-ctx.Done():
	}
	return func() {}
}

func (l *Logins) paused(password string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.refusal == nil || password != l.stale || !time.Now().Before(l.retry) {
		return nil
	}
	return fmt.Errorf("%w; this password is next tried at %s, or after a reload", l.refusal, l.retry.UTC().Format(time.RFC3339))
}

func (l *Logins) note(ctx context.Context, password string, err error) {
	if err != nil && errors.Is(ctx.Err(), context.Canceled) || isA[*SettingError](err) {
		return
	}
	l.mu.Lock()
	changed := (err == nil) != (l.failure == nil)
	l.failure, l.ended = err, time.Now()
	switch {
	case err == nil:
		l.refusal, l.pause = nil, 0
	case isA[*RefusedError](err):
		// Logins that were under way together count as one refusal.
		if l.refusal == nil || l.ended.After(l.retry) {
			l.pause = min(max(firstPause, 3*l.pause), maxPause)
		}
		l.refusal, l.stale, l.retry = err, password, l.ended.Add(l.pause)
	}
	l.mu.Unlock()
	if changed {
		l.changed()
	}
}
