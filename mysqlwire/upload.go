package mysqlwire

import (
	"bytes"

	"writegate/internal/engine"
	"writegate/mysqlwire/codec"
)

// upload passes the server's request for a file to the client, and the file to the server.
func (s *session) upload(x *exchange) error {
	if !x.upload {
		return &endError{engine.Deny(engine.BadProtocol, "the database asked for a file of the client's, which no permit covers")}
	}
	x.upload = false
	seq := s.fromServer.Buf[s.fromServer.Start+3]
	if err := s.forward(x); err != nil {
		return err
	}
	if err := s.flush(false); err != nil {
		return err
	}
	// The request's text may be borrowed from the buffer that the file is about to fill.
	s.fromClient.Buf = bytes.Clone(s.fromClient.Buf)
	s.toServer.Seq = seq + 1

	// An empty packet ends the file, unless it ends a payload that filled its packets exactly.
	for previous := 0; ; {
		size, seq, err := s.fromClient.Header()
		if err != nil {
			return &clientError{err}
		}
		s.toClient.Seq = seq + 1
		s.toServer.Header(size)
		for rest := size; rest > 0; {
			if err := s.fromClient.Fill(1); err != nil {
				return &clientError{err}
			}
			part := s.fromClient.Take(rest)
			rest -= len(part)
			if err := s.toServer.Write(part); err != nil {
				return s.refusedMidway(err)
			}
		}
		if err := s.toServer.Flush(); err != nil {
			return s.refusedMidway(err)
		}
		if size == 0 && previous != codec.MaxPayload {
			return nil
		}
		previous = size
	}
}
