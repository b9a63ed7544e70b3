// Package gate makes every decision, for both protocols: whether a request passes, is refused, is held or
// is permitted, and what a lock takes back. Tx is the one owner of a transaction's state.
//
// Mutexes are taken in this order: Connection.changing, the lookout's, Tx.mu, write.mu, and then at most one of the rest,
// none of which is held across a call to an engine.
package gate

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"writegate/approvals"
	"writegate/internal/audit"
	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/internal/operator/notify"
	"writegate/internal/store"
	"writegate/metrics"
)

// Parts is what a gate works with.
type Parts struct {
	Store    store.Store
	Trail    *audit.Trail
	Metrics  *metrics.Metrics
	Notifier *notify.Notifier
	Log      *slog.Logger
	// Config gives the config in force.
	Config func() *config.Config
	// Changed is called whenever the access, the sessions or the cards may have changed. It must not block.
	Changed func()
	// Elsewhere finds an agent's session on another proxy, or gives nil.
	Elsewhere func(connection, agent string, id uint64) engine.Sibling
}

// Gate is what the connections of one proxy share.
type Gate struct {
	Parts
	// owner is this process's name on the requests that it answers for.
	owner string
	// secret is a key that never leaves this process.
	secret   []byte
	recorder *recorder
	memory   *engine.Memory

	// cluster is nil unless other proxies share the store. reaping guards reaped.
	cluster store.Cluster
	reaping sync.Mutex
	reaped  bool

	// admitting ends when a shutdown starts, and ctx when its sessions have ended.
	admitting, ctx      context.Context
	stopAdmitting, stop context.CancelFunc
	background          sync.WaitGroup

	lastSession atomic.Uint64
	// sessions maps an id to its open session. seating makes counting them and adding one a single step.
	sessions sync.Map
	seating  sync.Mutex
	spares   spares
	// holds maps the name of each call that waits to its hold.
	holds sync.Map
	// queueing makes counting an agent's cards and adding one a single step.
	queueing sync.Mutex
	// parsing has large texts take turns, since a syntax tree is many times the size of its text.
	parsing *semaphore.Weighted

	refusals refusals
}

// New makes a gate, and ends the requests that an earlier process left unfinished. The caller must Close it.
func New(parts Parts) *Gate {
	g := &Gate{Parts: parts, owner: rand.Text()[:12], secret: []byte(rand.Text()), memory: engine.NewMemory()}
	g.parsing, g.refusals.byAgent = semaphore.NewWeighted(parsingBytes), map[string]*refusalAllowance{}
	g.ctx, g.stop = context.WithCancel(context.Background())
	g.admitting, g.stopAdmitting = context.WithCancel(g.ctx)
	g.recorder = &recorder{store: parts.Store, log: parts.Log, ctx: g.ctx}
	if g.cluster, _ = parts.Store.(store.Cluster); g.cluster != nil {
		g.owner = g.cluster.Self().Owner
	} else {
		g.recorder.eventually(g.abandonOrphans)
	}
	changes := g.Store.Watch(g.ctx)
	g.background.Go(func() { g.watch(changes) })
	g.background.Go(g.forgetRows)
	return g
}

func (g *Gate) abandonOrphans() (unfenced error) {
	ids, err := g.Store.Unfinished(g.ctx)
	if err != nil {
		return g.recorder.note(err)
	}
	for _, id := range ids {
		_, err := g.recorder.update(id, store.Logged, func(r *approvals.Request) error {
			if r.Owner == g.owner || r.OutlivesOwner() {
				return errSkip
			}
			if err := g.release(r); err != nil {
				return err
			}
			return r.Abandon()
		})
		if failure(err) {
			return err
		}
		if errors.Is(err, errUnfenced) {
			unfenced = err
		}
	}
	return unfenced
}

// watch wakes the call that waits for a request, whoever changed it.
func (g *Gate) watch(changes <-chan store.Change) {
	for g.ctx.Err() == nil {
		for change := range changes {
			if change.Head.Deadline == nil && change.Head.Plan == "" {
				continue
			}
			g.Changed()
			for call, h := range g.holds.Range {
				if id := h.(*hold).id.Load(); id != nil && *id == change.Head.ID && (call != change.Head.Call || !change.Head.Pending()) {
					h.(*hold).wake()
				}
			}
		}
		changes = g.Store.Watch(g.ctx)
		for _, h := range g.holds.Range {
			h.(*hold).wake()
		}
	}
}

func (g *Gate) holdOf(call string) *hold {
	found, _ := g.holds.Load(call)
	h, _ := found.(*hold)
	return h
}

// Failure says why writes cannot be recorded, or is nil. It never waits for the disk.
func (g *Gate) Failure() error { return g.recorder.trouble() }

// Tend writes what could not be written earlier, and expires cards that have no call. It is called about once a second.
func (g *Gate) Tend() {
	g.Store.Retry(g.ctx)
	g.countRefusals(false)
	g.recorder.tend()
	if g.cluster != nil {
		if err := g.reap(); errors.Is(err, errUnfenced) {
			g.Log.Warn("the requests of a proxy that has left cannot be ended yet", "error", err)
		}
	}
	g.sweepCards(time.Now())
}

// Admitting ends when the gate stops taking sessions and writes.
func (g *Gate) Admitting() context.Context { return g.admitting }

// StopAdmitting starts a shutdown.
func (g *Gate) StopAdmitting() { g.stopAdmitting() }

// Close ends the gate's own work, once its sessions have ended.
func (g *Gate) Close() {
	g.countRefusals(true)
	g.recorder.tend()
	g.stop()
	g.background.Wait()
}
