package audit

import (
	"slices"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
)

// maxReadBytes is how much of a read's text is kept, and as much again of its values.
const maxReadBytes = 64 << 10

// keptLineBytes is the largest buffer that an idle session keeps.
const keptLineBytes = 4 << 10

// Source is what all the reads of one session have in common.
type Source struct {
	Connection, Agent string
	Dialect           classify.Dialect
	Session           uint64
	Client, Database  string
}

// ReadRecorder records the reads of one session. It is safe for concurrent use.
type ReadRecorder struct {
	stream     *readStream
	connection string
	allowance  *allowance
	// who and where are the parts of a line that never change.
	who, where []byte

	// mu guards the buffer in which a line is encoded before it joins the stream.
	mu    sync.Mutex
	line  []byte
	clock clock
}

// Reads gives the recorder for one session's reads.
func (t *Trail) Reads(source Source) *ReadRecorder {
	r := &ReadRecorder{stream: t.reads, connection: source.Connection, allowance: t.reads.allowanceOf(source.Agent)}
	r.who = appendString(append(r.who, `","connection":`...), []byte(source.Connection))
	r.who = appendString(append(r.who, `,"agent":`...), []byte(source.Agent))
	r.who = append(r.who, `,"kind":"read","tool":`...)
	r.where = appendString(append(r.where, `,"dialect":`...), []byte(source.Dialect))
	r.where = strconv.AppendUint(append(r.where, `,"session":`...), source.Session, 10)
	r.where = appendString(append(r.where, `,"client":`...), []byte(source.Client))
	r.where = appendString(append(r.where, `,"database":`...), []byte(source.Database))
	r.where = append(r.where, "}\n"...)
	return r
}

// Record logs a read that took so long. It keeps nothing of read, never waits for the disk, and
// allocates only for captured rows and long lines.
func (r *ReadRecorder) Record(read *engine.Read, took time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ended := read.Started.UnixMicro() + max(took.Microseconds(), 0)
	for _, whole := range []bool{true, false} {
		line := r.encode(r.line[:0], read, took, whole)
		if cap(line) <= keptLineBytes {
			r.line = line
		}
		if r.add(line, ended, whole) {
			return
		}
	}
}

// add puts a line in the batch, after the time at which it was logged. It declines a whole line if the
// agent has used its allowance.
func (r *ReadRecorder) add(line []byte, ended int64, whole bool) bool {
	s := r.stream
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.room(r.connection) {
		return true
	}
	s.logged = max(s.logged, ended)
	if whole && !r.allowance.left(s.logged/1e6) {
		return false
	}
	before := len(s.batch)
	s.batch = append(s.clock.append(append(s.batch, opening...), s.logged), line...)
	if whole {
		r.allowance.spend(len(s.batch) - before)
	}
	return true
}

// encode writes a line from its id on.
func (r *ReadRecorder) encode(b []byte, read *engine.Read, took time.Duration, whole bool) []byte {
	var said classify.Claim
	said.Read(read.SQL)
	most := briefReadBytes
	if whole {
		most = maxReadBytes
	}
	b = activity.AppendID(append(b, `","id":"`...))
	b = r.clock.append(append(b, `","time":"`...), read.Started.UnixMicro())
	b = append(b, r.who...)
	b = appendRequest(b, read, most)
	if read.Verdict != nil {
		b = appendTables(b, read.Verdict, most)
	}
	b = strconv.AppendInt(append(b, `,"rows":`...), read.Rows, 10)
	b = appendMilliseconds(append(b, `,"duration_ms":`...), took)
	if read.Error != "" {
		b = appendString(append(b, `,"error":`...), cut([]byte(loggedError(read)), most))
	}
	if speaker := said.Speaker(); len(speaker) > 0 {
		b = appendString(append(b, `,"speaker":`...), speaker)
	}
	if tokens, ok := said.Tokens(); ok {
		b = strconv.AppendInt(append(b, `,"tokens":`...), tokens, 10)
	}
	if whole && read.Output != nil {
		output, _ := activity.Marshal(read.Output) // Strings always encode.
		b = append(append(b, `,"output":`...), output...)
	}
	return append(b, r.where...)
}

// loggedError allows for a server that quotes the statement in its error.
func loggedError(read *engine.Read) string {
	if read.Verdict != nil && read.Verdict.Masked != "" {
		return "the error is hidden, because the statement holds a password"
	}
	return read.Error
}

// appendRequest writes from the tool's value to the end of the statements.
func appendRequest(b []byte, read *engine.Read, most int) []byte {
	sql, verb, masked := read.SQL, "", false
	if v := read.Verdict; v != nil {
		if verb, masked = v.Verb(), v.Masked != ""; masked {
			sql = []byte(v.Masked)
		}
	}
	b = appendString(b, []byte(verb))
	b = append(append(b, `,"status":"`...), activity.StatusOf(&read.Result)...)
	b = appendString(append(b, `","statements":[{"sql":`...), cut(sql, most))
	b = append(b, `,"params":[`...)
	truncated, limit := len(sql) > most, len(b)+most
	for i, param := range read.Params {
		if len(b) >= limit {
			truncated = true
			break
		}
		if i > 0 {
			b = append(b, ',')
		}
		switch room := limit - len(b); {
		case masked:
			b = append(b, `"`+activity.HiddenValue+`"`...)
		case param == nil:
			b = append(b, "null"...)
		default:
			b, truncated = appendString(b, cut(param, room)), truncated || len(param) > room
		}
	}
	if truncated {
		return append(b, `]}],"truncated":true`...)
	}
	return append(b, `]}]`...)
}

// appendTables writes each table that a read names once, in up to about so many bytes.
func appendTables(b []byte, verdict *classify.Verdict, most int) []byte {
	var written [classify.MaxReached]string
	count, limit, separator := 0, len(b)+most, `,"tables":[`
	for i := range verdict.Statements {
		for _, table := range verdict.Statements[i].Reached {
			if count < len(written) && len(b)+len(table) <= limit && !slices.Contains(written[:count], table) {
				b = appendString(append(b, separator...), []byte(table))
				written[count], count, separator = table, count+1, ","
			}
		}
	}
	if count > 0 {
		b = append(b, ']')
	}
	return b
}

// cut shortens text to at most n bytes, between characters.
func cut(text []byte, n int) []byte {
	if len(text) <= n {
		return text
	}
	for back := 0; back < utf8.UTFMax && n > 0 && !utf8.RuneStart(text[n]); back++ {
		n--
	}
	return text[:n]
}
