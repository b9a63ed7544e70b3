package mysqlwire

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/client"

	"writegate/internal/engine"
	"writegate/mysqlwire/dial"
)

const (
	// killTime bounds the whole life of a kill's side connections.
	killTime = 3 * time.Second
	// maxKillDials is how often a kill dials in search of the session's server.
	maxKillDials = 16
)

var errOtherServer = errors.New("the upstream's address did not lead to the session's server again")

// backend is a session as the database knows it. Its id means another session on another server, or
// after a restart.
type backend struct {
	id     uint32
	server string
	// seen is a time at which the server had the session.
	seen time.Time
}

// runs reports whether a side connection leads straight to the server that has the session.
func (b *backend) runs(conn *client.Conn) (bool, error) {
	age := time.Since(b.seen)
	found, err := conn.Execute(selectValues([]string{dial.ServerIdentity, "CONNECTION_ID()"}))
	if err != nil {
		return false, err
	}
	server, _ := found.GetString(0, 0)
	// A pooler numbers sessions by itself.
	id, _ := found.GetString(0, 1)
	if server != b.server || id != strconv.FormatUint(uint64(conn.GetConnectionID()), 10) {
		return false, nil
	}
	found, err = conn.Execute("SHOW GLOBAL STATUS LIKE 'Uptime'")
	if err != nil {
		return false, err
	}
	uptime, err := found.GetInt(0, 1)
	// The server counts whole seconds, by a clock of its own.
	return time.Duration(uptime+1)*time.Second >= age-age/100, err
}

// beside runs work on a side connection to the session's own server.
func (s *session) beside(work func(conn *client.Conn, id uint32) error) error {
	defer engine.RecoverPanic(s.host.Log, s.end)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), killTime)
	defer cancel()
	deadline, _ := ctx.Deadline()
	for range maxKillDials {
		conn, err := dial.Connect(ctx, s.gate.Upstream)
		if err != nil {
			return err
		}
		// A wrong one stays open meanwhile, so that a balancer which counts connections moves on.
		defer quit(conn)
		_ = conn.SetDeadline(deadline)
		target := s.backend.Load()
		if target == nil {
			break
		}
		if found, err := target.runs(conn); err != nil {
			return err
		} else if found {
			return work(conn, target.id)
		}
	}
	return errOtherServer
}

// interrupt kills the statement that is running, and no later one. It reports whether that statement
// runs on out of reach.
func (s *session) interrupt() (unreached bool) {
	s.mu.Lock()
	aimed := s.cancelState
	s.mu.Unlock()
	if !aimed.running {
		return false
	}
	runs := func() bool { return s.cancelState.running && s.cancelState.turn == aimed.turn }
	err := s.beside(func(conn *client.Conn, id uint32) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !runs() {
			return nil
		}
		s.cancelState.killed = true
		_, err := conn.Execute(fmt.Sprintf("KILL QUERY %d", id))
		return err
	})
	if err == nil {
		return false
	}
	s.host.UpstreamFailed(fmt.Errorf("cannot stop a running statement: %w", err))
	s.mu.Lock()
	defer s.mu.Unlock()
	return runs()
}

// killSession ends the database session, which no procedure can catch, and waits until its locks are free.
func (s *session) killSession() {
	err := s.beside(func(conn *client.Conn, id uint32) error {
		// It fails if the session has gone already.
		_, _ = conn.Execute(fmt.Sprintf("KILL CONNECTION %d", id))
		for {
			found, err := conn.Execute(fmt.Sprintf("SELECT 1 FROM information_schema.processlist WHERE id = %d LIMIT 1", id))
			if err != nil || found.RowNumber() == 0 {
				return err
			}
			time.Sleep(5 * time.Millisecond)
		}
	})
	if err != nil {
		s.host.UpstreamFailed(fmt.Errorf("cannot make sure that a database session has ended: %w", err))
	}
}
