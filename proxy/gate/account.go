package gate

import (
	"context"
	"slices"
	"sync/atomic"

	"writegate/classify"
	"writegate/internal/catalog"
	"writegate/internal/config"
)

// account is a login to a connection's database: the connection's own, or one that agents have to
// themselves. Each has its own catalog, since what a name means depends on who may see and use it.
type account struct {
	connection *Connection
	upstream   config.Upstream
	catalog    atomic.Pointer[catalogRun]
	probe      probe
}

// catalogRun holds the catalogs and their timers. A change to what is vouched for makes a new one.
type catalogRun struct {
	*catalog.Servers
	vouched classify.Vouched
	// serial keeps the verdicts of a connection's runs apart.
	serial uint64
	stop   context.CancelFunc
}

// accounts is the logins that one config gives a connection. It never changes.
type accounts struct {
	// all starts with the connection's own.
	all     []*account
	byAgent map[string]*account
}

// UpstreamFor gives the database as an agent logs in to it. Whatever is read or written on an agent's
// behalf must use it, so that the database hides from the proxy what it hides from the agent.
func (c *Connection) UpstreamFor(agent string) config.Upstream { return c.accountOf(agent).upstream }

func (c *Connection) accountOf(agent string) *account {
	current := c.accounts.Load()
	if own, ok := current.byAgent[agent]; ok {
		return own
	}
	return current.all[0]
}

func (c *Connection) ownAccount() *account { return c.accounts.Load().all[0] }

// configureAccounts keeps the accounts that a config leaves alone, and starts and stops the others.
func (c *Connection) configureAccounts(settings config.Connection) {
	var before []*account
	if current := c.accounts.Load(); current != nil {
		before = current.all
	}
	next := &accounts{byAgent: map[string]*account{}}
	adopt := func(upstream config.Upstream) *account {
		same := func(a *account) bool { return a.upstream.Equal(upstream) }
		if i := slices.IndexFunc(next.all, same); i >= 0 {
			return next.all[i]
		}
		if upstream.Logins == nil {
			upstream.Logins = config.NewLogins(c.gate.Changed)
		}
		a := &account{connection: c, upstream: upstream}
		if i := slices.IndexFunc(before, same); i >= 0 {
			a = before[i]
		}
		a.upstream.Logins.Resume()
		a.vouch(settings.Vouched)
		next.all = append(next.all, a)
		return a
	}
	adopt(c.Upstream)
	for agent, login := range settings.Accounts {
		next.byAgent[agent] = adopt(c.Upstream.As(login))
	}
	c.accounts.Store(next)
	for _, a := range before {
		if !slices.Contains(next.all, a) {
			a.catalog.Load().stop()
		}
	}
}

// vouch starts the account's catalogs, or starts them again if what is vouched for has changed.
func (a *account) vouch(vouched classify.Vouched) {
	c, before := a.connection, a.catalog.Load()
	if before != nil && slices.Equal(before.vouched.Functions, vouched.Functions) && slices.Equal(before.vouched.Settings, vouched.Settings) {
		return
	}
	ctx, stop := context.WithCancel(c.gate.ctx)
	run := &catalogRun{
		Servers: catalog.NewServers(a.upstream, c.Upstream, vouched, c.Log.With("account", a.upstream.User), a.reachedServers),
		vouched: vouched, serial: c.catalogRuns.Add(1), stop: stop,
	}
	c.gate.background.Go(func() { run.Run(ctx) })
	a.catalog.Store(run)
	if before != nil {
		before.stop()
	}
}

// reachedServers lists the servers that the account's sessions are on.
func (a *account) reachedServers() (servers []string) {
	for _, s := range a.connection.open() {
		if s.account == a {
			servers = append(servers, s.server())
		}
	}
	return servers
}

// FunctionName implements engine.Catalog. Every account sees the same functions in pg_proc.
func (c *Connection) FunctionName(ctx context.Context, server string, oid uint32) (string, bool) {
	reader := c.ownAccount()
	for _, s := range c.open() {
		if s.server() == server {
			reader = s.account
		}
	}
	name, _, ok := reader.catalog.Load().Of(server).FunctionName(ctx, oid)
	return name, ok
}
