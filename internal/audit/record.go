package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"writegate/internal/activity"
)

const formatVersion = 1

// ErrNewer is wrapped by the error for a log in a format that this release does not know.
var ErrNewer = errors.New("the activity log was written by a newer writegate")

// record is one line of either stream. On the chain a link and a hash follow these fields.
type record struct {
	Version int `json:"v"`
	// Logged is no earlier than the Time of this line or of any before it, which tells a search from
	// the end when to stop.
	Logged time.Time `json:"logged"`
	body
	// StatementsAt and OriginalAt are how the first release said SameText, for each list by itself.
	StatementsAt *int64 `json:"statements_at"`
	OriginalAt   *int64 `json:"original_at"`
}

type body struct {
	activity.Entry
	// SameText says that the SQL and values are left out, being those of the request's record before.
	SameText bool `json:"same_text,omitempty"`
}

func decodeRecord(line []byte) (*record, error) {
	var r record
	err := json.Unmarshal(line, &r)
	switch {
	case r.Version > formatVersion:
		return nil, fmt.Errorf("%w: it has format %d, and this one reads %d", ErrNewer, r.Version, formatVersion)
	case err != nil:
		return nil, err
	case r.Version != formatVersion || r.ID == "":
		return nil, errors.New("the line is not a record")
	}
	return &r, nil
}

const opening = `{"v":1,"logged":"`

// summary is the start of a line, where all that a filter needs is. Its fields are borrowed.
type summary struct {
	logged, id, time, connection, agent, kind, tool, status []byte
}

// read takes the fields in the order in which they are written, and decodes any other line in full.
func (s *summary) read(line []byte) error {
	c := cursor{rest: line}
	s.logged, s.id, s.time = c.after(opening), c.after(`","id":"`), c.after(`","time":"`)
	s.connection, s.agent = c.after(`","connection":"`), c.after(`","agent":"`)
	s.kind, s.tool, s.status = c.after(`","kind":"`), c.after(`","tool":"`), c.after(`","status":"`)
	if c.rest != nil && bytes.IndexByte(line[:len(line)-len(c.rest)], '\\') < 0 {
		return nil
	}
	r, err := decodeRecord(line)
	if err != nil {
		return err
	}
	*s = summary{
		r.Logged.AppendFormat(nil, time.RFC3339Nano), []byte(r.ID), r.Time.AppendFormat(nil, time.RFC3339Nano),
		[]byte(r.Connection), []byte(r.Agent), []byte(r.Kind.String()), []byte(r.Tool), []byte(r.Status),
	}
	return nil
}

// cursor steps through string fields. rest is nil once the line has differed from what was expected.
type cursor struct{ rest []byte }

func (c *cursor) after(prefix string) []byte {
	if len(c.rest) > len(prefix) && string(c.rest[:len(prefix)]) == prefix {
		rest := c.rest[len(prefix):]
		if end := bytes.IndexByte(rest, '"'); end >= 0 {
			c.rest = rest[end:]
			return rest[:end]
		}
	}
	c.rest = nil
	return nil
}

// parseTime gives the zero time for a damaged field.
func parseTime(text []byte) (t time.Time) {
	_ = t.UnmarshalText(text)
	return t
}

// link ties a record to the one before it.
type link struct {
	// Seq counts records from 1.
	Seq  uint64 `json:"seq"`
	Prev string `json:"prev"`
	// Hash is the SHA-256 of the line up to the comma before "hash".
	Hash string `json:"hash"`
}

const (
	linkKey = `,"seq":`
	hashKey = `,"hash":"`
)

func hashOf(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

// readLink reads the end of a line of the chain, and gives the part that the hash covers.
func readLink(line []byte) (l link, hashed []byte, ok bool) {
	start, end := bytes.LastIndex(line, []byte(linkKey)), bytes.LastIndex(line, []byte(hashKey))
	if start < 0 || end < start || json.Unmarshal(append([]byte{'{'}, line[start+1:]...), &l) != nil {
		return link{}, nil, false
	}
	return l, line[:end], true
}
