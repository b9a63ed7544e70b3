package pgwire

import (
	"errors"

	"writegate/classify"
	"writegate/classify/postgres"
	"writegate/internal/engine"
	"writegate/pgwire/codec"
)

// encodeSQL gives a statement in the client's encoding.
func encodeSQL(c *codec.Charset, text string) ([]byte, *engine.Denial) {
	if c == nil {
		return []byte(text), nil
	}
	encoded, err := c.NewEncoder().Bytes([]byte(text))
	if err != nil {
		return nil, engine.Deny(engine.BadEncoding, "the statement has a character that client_encoding lacks; use UTF8")
	}
	return encoded, nil
}

// encodingState is what the client may have done to its encoding.
type encodingState uint8

const (
	encodingUntouched encodingState = iota
	// encodingChanged says that the client has at some time run something that may set it.
	encodingChanged
	// encodingChanging says that it may have changed since the last Sync, so the server has yet to report it.
	encodingChanging
)

// follow takes the server's report of a setting that decides how it reads text.
func (s *session) follow(name, value string) error {
	switch name {
	case "standard_conforming_strings":
		if value != "on" {
			return errors.New("standard_conforming_strings is off, so the database would not read text as the proxy does")
		}
	case "client_encoding":
		if value == "SQL_ASCII" {
			value = s.serverEncoding // the server takes the bytes as its own
		}
		found, err := postgres.Encoding(value)
		if err != nil {
			return err
		}
		if found == nil {
			s.charset.Store(nil)
		} else {
			s.charset.Store(&codec.Charset{Encoding: found})
		}
		if value != s.serverEncoding {
			s.converted.Store(true)
		}
	}
	return nil
}

// recodes reports whether a statement may change the client's encoding. A pool's reset can only
// undo an earlier change.
func (s *session) recodes(statement *classify.Statement) bool {
	return statement.Is(classify.Relexes) && (statement.Control != classify.Reset || s.encoding != encodingUntouched || s.converted.Load())
}

// text gives a client's SQL in UTF-8. The server reports a new encoding only at ReadyForQuery, so
// after a possible change anything beyond ASCII has to wait for one.
func (s *session) text(raw []byte) ([]byte, *engine.Denial) {
	if s.encoding != encodingUntouched && !codec.IsASCII(raw) {
		if s.encoding == encodingChanging {
			return nil, engine.Deny(engine.Unsupported, "client_encoding may have changed in this batch; send Sync before text that is not ASCII")
		}
		s.link.drain()
	}
	return s.charset.Load().Decode(raw), nil
}

// checkName refuses the proxy's own name, and one that the server, converting it, might take for another.
func (s *session) checkName(name []byte) *engine.Denial {
	if string(name) == ownName {
		return engine.Deny(engine.Unsupported, "the name %q is the proxy's own; use another", ownName)
	}
	if codec.IsASCII(name) || s.encoding == encodingUntouched && !s.converted.Load() {
		return nil
	}
	return engine.Deny(engine.Unsupported, "with this client_encoding, the names of statements and portals must be ASCII")
}
