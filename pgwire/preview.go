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
	"writegate/internal/guard"
	"writegate/wire"
)

const (
	maxPreviewRows = 1000
	// describeTime bounds the wait for a statement's types, which takes locks on its tables.
	describeTime = 2 * time.Second
	asideName    = "writegate_aside"
)

var errNoAside = errors.New("the transaction has failed, or cannot be stepped out of")

// preview is wire.Database for a request that is being decided.
type preview struct{ *run }

// Scope implements wire.Database.
func (p preview) Scope(ctx context.Context) (database, searchPath string, err error) {
	table, err := p.read(ctx, "SHOW search_path", nil, noValues)
	if err != nil {
		return "", "", err
	}
	// To a rule, an empty path is any path.
	return p.protocol.upstream.Database, cmp.Or(*table.Rows[0][0], `""`), nil
}

// Query implements wire.Database.
func (p preview) Query(ctx context.Context, sql string, part int, params []int) (*wire.Table, error) {
	// A transaction's first query fixes its snapshot, and after that its isolation cannot be set.
	if p.guard.Status() == guard.PostgresInBlock && p.setsTransaction() {
		return nil, errors.New("the request sets its transaction's characteristics first")
	}
	source := p.sources[part]
	arguments := p.arguments(source)
	if slices.ContainsFunc(params, func(i int) bool { return i < 0 || i >= arguments.count || source.statement == nil }) {
		return nil, errors.New("the statement has a placeholder with no value")
	}
	var types []uint32
	tail := binary.BigEndian.AppendUint16(nil, uint16(len(params)))
	for _, i := range params {
		if source.statement.paramType(i) == 0 {
			p.learnTypes(ctx, source.statement)
		}
		types = append(types, source.statement.paramType(i))
		if tail = append(tail, 0, 0); arguments.formats.binary(i) {
			tail[len(tail)-1] = 1
		}
	}
	tail = binary.BigEndian.AppendUint16(tail, uint16(len(params)))
	values := arguments.values(nil)
	for _, i := range params {
		length := int32(len(values[i]))
		if values[i] == nil {
			length = -1
		}
		tail = append(binary.BigEndian.AppendUint32(tail, uint32(length)), values[i]...)
	}
	return p.read(ctx, sql, types, append(tail, 0, 0))
}

func (p preview) setsTransaction() bool {
	return slices.ContainsFunc(p.sources, func(m *message) bool {
		return slices.ContainsFunc(m.verdict.Statements, func(s classify.Statement) bool { return s.Control == classify.SetTransaction })
	})
}

func (p preview) read(ctx context.Context, sql string, types []uint32, tail []byte) (*wire.Table, error) {
	encoded, denial := p.charset.Load().encode(sql)
	if denial != nil {
		return nil, denial
	}
	outcome := result{keep: maxPreviewRows}
	err := p.aside(ctx, func() { p.sendOwn(reply{show: showNothing, result: &outcome}, encoded, types, tail) })
	switch {
	case err != nil:
		return nil, err
	case outcome.err != "" && ctx.Err() != nil:
		return nil, ctx.Err()
	case outcome.err != "":
		return nil, &pgconn.PgError{Code: outcome.code, Message: outcome.err}
	case outcome.table == nil:
		return new(wire.Table), nil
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
	_ = s.aside(ctx, func() {
		name := cstring(prepared.name)
		if !prepared.parsed.Load() {
			name = ownCName
			s.parseOwn(reply{show: showNothing}, s.charset.Load().encodeLossy(string(prepared.sql)), prepared.declared)
		}
		s.sendAs(reply{show: showNothing, statement: described}, msgDescribe, []byte{ofStatement}, name)
	})
	prepared.guessed = described.types
}

// aside sends messages of the proxy's own in a read-only transaction or savepoint that is then
// rolled back, so that the client's transaction is as it was whether they fail or not.
func (s *session) aside(ctx context.Context, send func()) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	open, shut := []string{"BEGIN READ ONLY"}, []string{"ROLLBACK"}
	if s.guard.Status() == guard.PostgresInBlock {
		open = []string{"SAVEPOINT " + asideName, "SET TRANSACTION READ ONLY"}
		shut = []string{"ROLLBACK TO " + asideName, "RELEASE " + asideName}
	} else if s.guard.Status() == guard.PostgresFailed || s.guard.Transaction() != wire.NoTransaction {
		return errNoAside
	}
	if _, ok := s.try(open...); ok {
		send()
		s.syncOrCancel(ctx)
		if _, ok = s.try(shut...); ok {
			return nil
		}
	}
	s.stop(guard.ErrPostgresLost)
	return guard.ErrPostgresLost
}

// syncOrCancel waits for what was sent, and cancels it once ctx has ended.
func (s *session) syncOrCancel(ctx context.Context) {
	answered, idle := make(chan struct{}), make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(idle)
		for {
			s.background(func() { s.Cancel(nil) })
			select {
			case <-answered:
				return
			case <-time.After(cancelInterval):
			}
		}
	})
	s.sync(showNothing)
	if close(answered); !stop() {
		<-idle
	}
}
