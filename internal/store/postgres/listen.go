package postgres

import (
	"context"
	"fmt"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"writegate/approvals"
	"writegate/internal/store"
)

// A notification only says where to look, since any account on the store's database can hear it or send one.
const (
	accessChannel   = "writegate_access"
	requestsChannel = "writegate_requests"
	messagesChannel = "writegate_messages"
)

// pingInterval is how long the listener takes silence for health.
const pingInterval = 3 * time.Second

// news is the requests that other proxies have changed, and that have not been read yet.
type news struct {
	mu         sync.Mutex
	ids        []string
	durability map[string]store.Durability
	arrived    chan struct{}
}

func (n *news) add(id string, durability store.Durability) {
	n.mu.Lock()
	defer n.mu.Unlock()
	before, known := n.durability[id]
	if !known {
		n.ids = append(n.ids, id)
	}
	n.durability[id] = max(before, durability)
	signal(n.arrived)
}

func (n *news) take() (ids []string, durability map[string]store.Durability) {
	n.mu.Lock()
	defer n.mu.Unlock()
	ids, durability = n.ids, n.durability
	n.ids, n.durability = nil, map[string]store.Durability{}
	return ids, durability
}

// listen hears of the others' changes until the store is closed. It calls tried after each attempt to start.
func (s *Store) listen(tried func()) {
	changed := &news{durability: map[string]store.Durability{}, arrived: make(chan struct{}, 1)}
	s.workers.Go(func() { s.tellWatchers(changed) })
	s.workers.Go(s.collectMessages)
	for {
		err := s.listenOnce(changed, tried)
		tried()
		if !pause(s.ctx, renewInterval, nil) {
			return
		}
		s.log.Debug("the store's notifications were lost", "error", err)
		// The pool's idle connections are most likely dead too.
		s.pool.SetMaxIdleConns(0)
		s.pool.SetMaxIdleConns(poolSize)
	}
}

func (s *Store) listenOnce(changed *news, started func()) error {
	ctx, done := context.WithTimeout(s.ctx, workTime)
	defer done()
	var conn *pgconn.PgConn
	err := logIn(ctx, s.upstream, func(ctx context.Context, login *pgx.ConnConfig) (err error) {
		login.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) { s.hear(n, changed) }
		conn, err = pgconn.ConnectConfig(ctx, &login.Config)
		return err
	})
	if err != nil {
		return err
	}
	defer func() { _ = conn.Conn().Close() }()
	if err := conn.Exec(ctx, "LISTEN "+accessChannel+"; LISTEN "+requestsChannel+"; LISTEN "+messagesChannel).Close(); err != nil {
		return err
	}
	s.DropAll()
	signal(s.post.arrived)
	started()
	for err == nil {
		if err = within(s.ctx, pingInterval, conn.WaitForNotification); pgconn.Timeout(err) && s.ctx.Err() == nil {
			err = within(s.ctx, workTime, conn.Ping)
		}
	}
	return err
}

func within(ctx context.Context, limit time.Duration, work func(context.Context) error) error {
	ctx, done := context.WithTimeout(ctx, limit)
	defer done()
	return work(ctx)
}

func (s *Store) hear(n *pgconn.Notification, changed *news) {
	switch n.Channel {
	case accessChannel:
		signal(s.lease.due)
	case messagesChannel:
		if n.Payload == s.owner {
			signal(s.post.arrived)
		}
	case requestsChannel:
		var owner, id string
		var durability store.Durability
		if _, err := fmt.Sscan(n.Payload, &owner, &id, &durability); err == nil && owner != s.owner {
			changed.add(id, durability)
		}
	}
}

// tellWatchers gives watchers the others' changes. Changes to one request that come close together are told as the last.
func (s *Store) tellWatchers(changed *news) {
	logged, _ := lru.New[string, int64](remembered)
	for {
		select {
		case <-changed.arrived:
		case <-s.ctx.Done():
			return
		}
		ids, durability := changed.take()
		heads, err := shared{s}.Heads(s.ctx, "id = ANY(?)", ids)
		if err != nil {
			// Watchers start afresh, and should find the store there when they do.
			for s.Check(s.ctx) != nil && pause(s.ctx, renewInterval, nil) {
				changed.take()
			}
			s.DropAll()
			continue
		}
		byID := map[string]*approvals.Request{}
		for _, head := range heads {
			byID[head.ID] = head
		}
		for _, id := range ids {
			head := byID[id]
			if told, _ := logged.Get(id); head == nil || head.Version <= told {
				continue
			}
			if durability[id] != store.Stored {
				logged.Add(id, head.Version)
			}
			s.Tell(store.Change{Head: head, Durability: durability[id]})
		}
	}
}
