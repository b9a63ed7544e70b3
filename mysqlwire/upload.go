package mysqlwire

import (
	"bytes"

	"writegate/internal/engine"
)

// upload passes the server's request for a file to the client, and the file to the server.
func (s *session) upload(x *exchange) error {
	if !x.upload {
		return &endError{engine.Deny(engine.BadProtocol, "the database asked for a file of the client's, which no permit covers")}
	}
	x.upload = false
	seq := s.fromServer.buf[s.fromServer.start+3]
	if err := s.forward(x); err != nil {
		return err
	}
	if err := s.flush(false); err != nil {
		return err
	}
	// The request's text may be borrowed from the buffer that the file is about to fill.
	s.fromClient.buf = bytes.Clone(s.fromClient.buf)
	s.toServer.seq = seq + 1

	// An empty packet ends the file, unless it ends a payload that filled its packets exactly.
	for previous := 0; ; {
		size, seq, err := s.fromClient.header()
		if err != nil {
			return &clientError{err}
		}
		s.toClient.seq = seq + 1
		s.toServer.header(size)
		for rest := size; rest > 0; {
			if err := s.fromClient.fill(1); err != nil {
				return &clientError{err}
			}
			part := s.fromClient.take(rest)
			rest -= len(part)
			if err := s.toServer.write(part); err != nil {
				return s.refusedMidway(err)
			}
		}
		if err := s.toServer.flush(); err != nil {
			return s.refusedMidway(err)
		}
		if size == 0 && previous != maxPayload {
			return nil
		}
		previous = size
	}
}
