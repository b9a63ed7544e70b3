package mysqlwire

import (
	"io"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/engine"
	"writegate/mysqlwire/codec"
)

// receive reads a command whose first packet has the given size. A small one is borrowed from the
// client's buffer. One that is refused is read to its end, so that the session lives on.
func (s *session) receive(size int) (payload []byte, claimed int, err error) {
	if size <= clientBufferSize {
		if err := s.fromClient.Fill(size); err != nil {
			return nil, 0, &clientError{err}
		}
		return s.fromClient.Take(size), 0, nil
	}
	var refusal *engine.Denial
	for {
		if refusal == nil && len(payload)+size > engine.MaxRequestBytes {
			refusal = engine.ErrTooLarge
		}
		if refusal == nil {
			refusal = s.gate.Memory.Take(size)
		}
		if refusal == nil {
			claimed += size
			payload = slices.Grow(payload, size)[:len(payload)+size]
			_, err = io.ReadFull(&s.fromClient, payload[len(payload)-size:])
		} else {
			payload, err = s.skip(payload, size)
			if err == nil {
				s.gate.Memory.Give(claimed)
				claimed = 0
			}
		}
		if err != nil || size < codec.MaxPayload {
			break
		}
		var seq byte
		size, seq, err = s.fromClient.Header()
		if err != nil {
			break
		}
		s.toClient.Seq = seq + 1
	}
	switch {
	case err != nil:
		return nil, claimed, &clientError{err}
	case refusal == nil:
		return payload, claimed, nil
	case payload[0] == mysql.COM_STMT_SEND_LONG_DATA:
		// That command has no reply, so the denial has no place.
		return nil, 0, &endError{refusal}
	}
	s.gate.Refuse(s.describeOnly(payload[1:]), refusal)
	return nil, 0, refusal
}

// skip discards a packet of a refused command, and keeps the command's start for the log.
func (s *session) skip(payload []byte, size int) ([]byte, error) {
	const kept = 200
	start := make([]byte, kept)
	if len(payload) > 0 {
		copy(start, payload)
	} else if _, err := io.ReadFull(&s.fromClient, start); err != nil {
		return nil, err
	} else {
		size -= kept
	}
	_, err := io.CopyN(io.Discard, &s.fromClient, int64(size))
	return start, err
}
