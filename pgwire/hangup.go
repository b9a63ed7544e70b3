package pgwire

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"writegate/internal/engine"
	"writegate/pgwire/codec"
	"writegate/pgwire/dial"
)

// A session's backend is stopped by closing its connection. With checkSetting on, the server looks for
// that while a statement runs, and terminates the backend. Unlike a cancel, this cannot be caught by a
// procedure or reach the wrong server, and it also works when the proxy dies.
const (
	checkSetting  = "client_connection_check_interval"
	checkInterval = 100 * time.Millisecond
	// exitTime is how long a backend has to exit.
	exitTime = 2 * time.Second
	// stallTime is how long a denial waits for the database, before it ends the session to be heard.
	stallTime = 4 * time.Second
)

// End implements engine.Peer. It returns once the backend has gone, or has had its time to.
func (s *session) End(cause *engine.Denial) {
	if cause == nil {
		s.stop(context.Canceled)
	} else {
		s.stop(cause)
	}
	select {
	case <-s.gone:
	case <-time.After(exitTime + cancelTime):
	}
}

// hangUp tells the database that the session has ended. The server keeps its own side of the
// connection open until the backend has rolled back and exited.
func (s *session) hangUp() {
	s.awaitAnswer()
	_ = s.out.conn.SetWriteDeadline(time.Now().Add(engine.FarewellTime))
	_ = s.link.conn.SetDeadline(time.Now().Add(exitTime))
	running := s.link.busy()
	if !s.checked {
		s.Cancel(nil)
	}
	if s.restore != nil {
		_, _ = s.link.conn.Write(dial.DropBackend)
	}
	if errors.Is(context.Cause(s.ctx), errClientLeft) {
		// The session's goroutine has stopped writing. This keeps the server's log quiet.
		s.link.writeNow(codec.AppendMessage(nil, codec.MsgTerminate))
	}
	closeWrite(s.link.conn)
	if running {
		// A relay on the way may close its side before the server has looked.
		time.Sleep(2 * checkInterval)
	}
}

// awaitAnswer gives a request that has committed a moment to end. A driver that gets no ReadyForQuery
// reports an error, though the write stands.
func (s *session) awaitAnswer() {
	l := &s.link
	defer time.AfterFunc(engine.FarewellTime, func() { l.update(func() { l.committed = false }) }).Stop()
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.committed && !l.closed {
		l.changed.Wait()
	}
}

// awaitExit reads what the pump has left, up to the server's close. If none comes in time, a cancel
// is the last thing to try.
func (s *session) awaitExit() {
	if _, err := io.Copy(io.Discard, s.link.conn); errors.Is(err, os.ErrDeadlineExceeded) {
		_ = s.link.conn.Close()
		s.Cancel(nil)
	}
}

// closeWrite closes the sending half of the socket that lies under conn.
func closeWrite(conn net.Conn) {
	switch layer := conn.(type) {
	case interface{ NetConn() net.Conn }:
		closeWrite(layer.NetConn())
	case interface{ CloseWrite() error }:
		_ = layer.CloseWrite()
	default:
		_ = conn.Close()
	}
}

// unlessStalled does work that a denial has to wait for. If the database does not answer, the client
// gets the denial as the reason for the session's end.
func (s *session) unlessStalled(denial *engine.Denial, work func()) {
	defer time.AfterFunc(stallTime, func() { s.stop(denial) }).Stop()
	work()
}
