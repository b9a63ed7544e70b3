package pgwire

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/pgwire/codec"
	"writegate/pgwire/guard"
)

const (
	maxPreviewRows = 20_000
	// describeTime bounds the wait for a statement's types, which takes locks on its tables.
	describeTime = 2 * time.Second
)

var (
	errNoAside     = errors.New("the transaction has failed, or cannot be stepped out of")
	errNoValue     = errors.New("the statement has a placeholder with no value")
	errUnspellable = errors.New("a name cannot be written in the session's encoding")
)

// preview is engine.Database for a request that is being decided.
type preview struct {
	run *run
	// using holds a token while a call uses the session, which may be after the call has returned.
	using chan struct{}
}

// detach does a call's work, and returns when ctx ends even if the database has yet to answer, so
// that a decision never waits for a stalled database.
func detach[T any](ctx context.Context, p preview, work func() (T, error)) (none T, _ error) {
	select {
	case p.using <- struct{}{}:
	case <-ctx.Done():
		return none, ctx.Err()
	}
	var value T
	err, done := guard.ErrLost, make(chan struct{})
	go func() {
		p.run.session.recovering(func() { value, err = work() })
		close(done)
		<-p.using
	}()
	select {
	case <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// finish waits until no call uses the session, and lets none start.
func (p preview) finish() { p.using <- struct{}{} }

// Scope implements engine.Database.
func (p preview) Scope(ctx context.Context) (database, searchPath string, err error) {
	path, err := detach(ctx, p, func() (string, error) { return p.show(ctx, "search_path") })
	if err != nil {
		return "", "", err
	}
	// To a rule, an empty path is any path.
	return p.run.session.protocol.upstream.Database, cmp.Or(path, `""`), nil
}

// show gives a setting's value, and takes no snapshot.
func (p preview) show(ctx context.Context, name string) (string, error) {
	table, err := p.read(ctx, &classify.Statement{Verb: "SHOW"}, "SHOW "+name, nil, noValues)
	if err != nil {
		return "", err
	}
	return *table.Rows[0][0], nil
}

// Query implements engine.Database.
func (p preview) Query(ctx context.Context, sql string, part int, params []int) (*engine.Table, error) {
	return detach(ctx, p, func() (*engine.Table, error) { return p.query(ctx, sql, part, params) })
}

func (p preview) query(ctx context.Context, sql string, part int, params []int) (*engine.Table, error) {
	if err := p.maySnapshot(ctx); err != nil {
		return nil, err
	}
	source := p.run.sources[part]
	if source.statement != nil && slices.ContainsFunc(params, func(i int) bool { return i >= 0 && source.statement.ParamType(i) == 0 }) {
		p.run.session.learnTypes(ctx, source.statement)
	}
	types, tail, err := boundValues(source.statement, p.run.arguments(source), params)
	if err != nil {
		return nil, err
	}
	return p.read(ctx, &plainRead, sql, types, tail)
}

// boundValues gives the types of some of a statement's values, and a Bind of them from after its names.
func boundValues(of *statement, arguments codec.Arguments, params []int) (types []uint32, tail []byte, err error) {
	if slices.ContainsFunc(params, func(i int) bool { return i < 0 || i >= arguments.Count || of == nil }) {
		return nil, nil, errNoValue
	}
	tail = binary.BigEndian.AppendUint16(nil, uint16(len(params)))
	for _, i := range params {
		types = append(types, of.ParamType(i))
		tail = append(tail, 0, 0)
		if arguments.Formats.Binary(i) {
			tail[len(tail)-1] = 1
		}
	}
	tail = binary.BigEndian.AppendUint16(tail, uint16(len(params)))
	values := arguments.Values(nil)
	for _, i := range params {
		length := int32(len(values[i]))
		if values[i] == nil {
			length = -1
		}
		tail = append(binary.BigEndian.AppendUint32(tail, uint32(length)), values[i]...)
	}
	return types, append(tail, 0, 0), nil
}

// maySnapshot says why a preview must not run ahead of the request. A transaction's first query
// fixes its snapshot. After that its isolation cannot be set, and a lock comes too late to show it
// what the lock's last holder wrote.
func (p preview) maySnapshot(ctx context.Context) error {
	if p.run.setsTransaction() {
		return errors.New("the request sets its transaction's characteristics first")
	}
	if !p.run.holdsInBlock(func(s classify.Statement) bool { return s.Verb == "LOCK TABLE" }) {
		return nil
	}
	level, err := p.show(ctx, "transaction_isolation")
	if err == nil && (level == "repeatable read" || level == "serializable") {
		return errors.New("the request must take its lock before its transaction reads")
	}
	return err
}

func (r *run) setsTransaction() bool {
	return r.holdsInBlock(func(s classify.Statement) bool { return s.Control == classify.SetTransaction })
}

// holdsInBlock reports whether the request meets an open block, and has a statement that passes the test.
func (r *run) holdsInBlock(test func(classify.Statement) bool) bool {
	return r.session.guard.Status() == guard.InBlock &&
		slices.ContainsFunc(r.sources, func(m *message) bool { return slices.ContainsFunc(m.verdict.Statements, test) })
}

func (p preview) read(ctx context.Context, statement *classify.Statement, sql string, types []uint32, tail []byte) (*engine.Table, error) {
	encoded, denial := encodeSQL(p.run.session.charset.Load(), sql)
	if denial != nil {
		return nil, denial
	}
	outcome := result{keep: maxPreviewRows}
	err := p.run.session.aside(ctx, statement, func() { p.run.session.sendOwn(reply{show: showNothing, result: &outcome}, encoded, types, tail) })
	switch {
	case err != nil:
		return nil, err
	case outcome.err != "" && ctx.Err() != nil:
		return nil, ctx.Err()
	case outcome.err != "":
		return nil, &pgconn.PgError{Code: outcome.code, Message: outcome.err}
	case outcome.table == nil:
		return new(engine.Table), nil
	}
	return outcome.table, nil
}

// learnTypes asks the server, once, for the types of a statement's parameters. They stay unknown if
// it cannot say, as when the batch creates the table first.
func (s *session) learnTypes(ctx context.Context, prepared *statement) {
	if prepared.asked || prepared.types != nil {
		return
	}
	prepared.asked = true
	ctx, done := context.WithTimeout(ctx, describeTime)
	defer done()
	described := new(statement)
	_ = s.aside(ctx, &plainRead, func() {
		name := codec.CString(prepared.name)
		if !prepared.parsed.Load() {
			name = ownCName
			s.parseOwn(reply{show: showNothing}, s.charset.Load().EncodeLossy(string(prepared.sql)), prepared.declared)
		}
		s.sendAs(reply{show: showNothing, statement: described}, codec.MsgDescribe, []byte{codec.OfStatement}, name)
	})
	prepared.guessed = described.types
}

// aside sends messages of the proxy's own in a read-only transaction or savepoint that is then
// rolled back, so that the client's transaction is as it was whether they fail or not.
func (s *session) aside(ctx context.Context, read *classify.Statement, send func()) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	open, shut := s.guard.Aside(read)
	if open == nil {
		return errNoAside
	}
	if _, ok := s.try(open...); ok {
		send()
		s.syncOrCancel(ctx)
		_, ok = s.try(shut...)
		if ok {
			return nil
		}
	}
	s.stop(guard.ErrLost)
	return guard.ErrLost
}

// syncOrCancel waits for what was sent, and cancels it once ctx has ended.
func (s *session) syncOrCancel(ctx context.Context) {
	defer engine.CancelWhenDone(ctx, func() { s.recovering(func() { s.Cancel(nil) }) })()
	s.sync(showNothing)
}
