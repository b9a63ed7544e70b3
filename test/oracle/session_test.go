package oracle

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// verb names a protocol message.
type verb string

const (
	query   verb = "Query"
	prepare verb = "Prepare"
	execute verb = "Execute"
	release verb = "CloseStatement"
)

// message is what a client sends. Each verb uses some of the fields.
type message struct {
	verb              verb
	statement, portal string
	// text is SQL, or the name of a database, table or function.
	text   string
	values []string
	// n is a row limit, a flag or an option.
	n int
}

func (m message) String() string {
	line := string(m.verb)
	for _, field := range [][2]string{{"statement", m.statement}, {"portal", m.portal}, {"text", m.text}} {
		if field[1] != "" {
			line += fmt.Sprintf(" %s=%q", field[0], field[1])
		}
	}
	if len(m.values) > 0 {
		line += fmt.Sprintf(" values=%q", m.values)
	}
	if m.n != 0 {
		line += fmt.Sprint(" n=", m.n)
	}
	return line
}

// trial is one case: a text, or a sequence of messages.
type trial []message

func texts(statements ...string) (one trial) {
	for _, sql := range statements {
		one = append(one, message{verb: query, text: sql})
	}
	return one
}

func script(batch []trial) string {
	var lines strings.Builder
	for i, one := range batch {
		for _, m := range one {
			fmt.Fprintf(&lines, "  case %d: %s\n", i+1, m)
		}
	}
	return lines.String()
}

// reply is one message from the server, with whatever is particular to the session taken out.
type reply struct {
	bytes string
	// code is set for an error, and own if the proxy made it.
	code string
	own  bool
}

// protocol is what differs between the two wire protocols.
type protocol interface {
	dial(url string) (session, error)
	// sequence generates messages in odd orders.
	sequence(g *generator) trial
	// prepared runs a statement by preparing it, and reset is what a pool sends between users.
	prepared(sql string) trial
	reset() trial
}

// session is a client that sends any message at any time.
type session interface {
	// send gives every reply to a case. After an error the session is over.
	send(one trial) ([]reply, error)
	Close() error
}

// tally counts cases by their fate. One that is neither accepted nor refused got a server's error.
type tally struct {
	cases, messages, accepted, refused int
	// guarded cases met the server's own refusal to write, and ended ones lost their session.
	guarded, ended int
}

func (t *tally) add(other tally) {
	t.cases += other.cases
	t.messages += other.messages
	t.accepted += other.accepted
	t.refused += other.refused
	t.guarded += other.guarded
	t.ended += other.ended
}

func (t *tally) count(one trial, replies []reply, ended bool) {
	t.cases++
	t.messages += len(one)
	switch {
	case ended:
		t.ended++
	case slices.ContainsFunc(replies, func(r reply) bool { return !r.own && (r.code == "25006" || r.code == "1792") }):
		t.guarded++
	case slices.ContainsFunc(replies, func(r reply) bool { return r.own }):
		t.refused++
	case !slices.ContainsFunc(replies, func(r reply) bool { return r.code != "" }):
		t.accepted++
	}
}

func (t tally) String() string {
	return fmt.Sprintf("%d cases of %d messages: %s ran with no error, %s refused by the proxy, %s stopped by a read-only session, %s ended the session",
		t.cases, t.messages, share(t.accepted, t.cases), share(t.refused, t.cases), share(t.guarded, t.cases), share(t.ended, t.cases))
}

// caller keeps a session open, and opens another wherever the peer ends one.
type caller struct {
	protocol protocol
	url      string
	session  session
}

func (db *database) caller(url string) *caller { return &caller{protocol: db.protocol, url: url} }

// send gives a case's replies, and whether they ended the session. Silence is an error.
func (c *caller) send(one trial) (replies []reply, ended bool, err error) {
	if c.session == nil {
		if c.session, err = c.protocol.dial(c.url); err != nil {
			return nil, true, err
		}
	}
	if replies, err = c.session.send(one); err == nil {
		return replies, false, nil
	}
	c.close()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return replies, true, fmt.Errorf("%w after %d replies, ending %.200q, to:\n%s", err, len(replies), fmt.Sprint(replies[max(0, len(replies)-2):]), script([]trial{one}))
	}
	return replies, true, nil
}

// settle commits and resets, so that the server has nothing left to do when the session closes.
func (c *caller) settle() error {
	_, _, err := c.send(slices.Concat(texts("COMMIT"), c.protocol.reset()))
	return err
}

func (c *caller) close() {
	if c.session != nil {
		c.session.Close()
		c.session = nil
	}
}

// play sends a batch in a new session.
func (db *database) play(url string, batch []trial) (played tally, err error) {
	c := db.caller(url)
	defer c.close()
	for _, one := range batch {
		replies, ended, err := c.send(one)
		if err != nil {
			return played, err
		}
		played.count(one, replies, ended)
	}
	return played, c.settle()
}
