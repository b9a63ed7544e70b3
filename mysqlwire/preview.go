package mysqlwire

import (
	"context"
	"errors"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/engine"
	"writegate/mysqlwire/codec"
	"writegate/mysqlwire/guard"
)

const (
	maxPreviewRows = 20_000
	// stallTime is how long the database has to give the session back once a preview is not wanted.
	stallTime     = killTime
	noSelectLimit = "18446744073709551615"
)

// preview is the engine.Database of one batch. The session's goroutine waits for the gate meanwhile, and
// lends it the session.
type preview struct {
	session *session
	batch   []request
	// selectLimit is the client's sql_select_limit, once it has been read and lifted.
	selectLimit string
	// broken is the error that has left the session unfit for use.
	broken error
}

// Scope implements engine.Database.
func (p *preview) Scope(context.Context) (database, searchPath string, err error) {
	return p.batch[0].env.Database, "", nil
}

// Query implements engine.Database.
func (p *preview) Query(ctx context.Context, sql string, part int, params []int) (*engine.Table, error) {
	if err := errors.Join(p.broken, ctx.Err()); err != nil {
		return nil, err
	}
	s, r := p.session, &p.batch[part]
	if !sameEnv(r.env, s.env) {
		return nil, errors.New("the session's settings have changed since the statement was prepared")
	}
	values, err := pick(r.call.values, params)
	if err != nil {
		return nil, err
	}

	defer p.limit(ctx)()
	x := exchange{mute: true, table: &collector{limit: maxPreviewRows, binary: len(values) > 0}}
	err = p.liftSelectLimit()
	if err == nil {
		err = s.guard.Preview(func() (guard.Reply, error) {
			err := p.read(ctx, &x, sql, values)
			return x.Reply, err
		})
	}
	if _, refused := guard.Failure(err); err != nil && !refused {
		p.broken = err
	}
	switch {
	case err != nil:
		return nil, err
	case ctx.Err() != nil:
		// A killed statement may have answered with a result that is not its true one.
		return nil, ctx.Err()
	case x.Failure != nil:
		return nil, x.Failure
	case x.table.cut:
		return nil, errors.New("the result is too large")
	}
	return &x.table.Table, nil
}

// limit breaks the link to a database that is still silent stallTime after ctx has ended, so that no
// decision waits for it. The function that it gives lifts the limit.
func (p *preview) limit(ctx context.Context) func() {
	set := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		p.session.setUpstreamDeadline(time.Now().Add(stallTime))
		close(set)
	})
	return func() {
		if !stop() {
			<-set
			p.session.setUpstreamDeadline(time.Time{})
		}
	}
}

// setUpstreamDeadline leaves alone the deadline by which End wakes the session.
func (s *session) setUpstreamDeadline(deadline time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended == nil {
		_ = s.upstream.SetDeadline(deadline)
	}
}

// read runs a query that ctx kills.
func (p *preview) read(ctx context.Context, x *exchange, sql string, values []codec.Value) (err error) {
	s := p.session
	if err := s.beginStatement(); err != nil {
		return err
	}
	answered := engine.CancelWhenDone(ctx, func() { s.interrupt() })
	if len(values) > 0 {
		err = s.invokeText(x, []byte(sql), values)
	} else {
		err = s.roundTrip(x, mysql.COM_QUERY, []byte(sql))
	}
	answered()
	if err == nil {
		_, err = s.afterReply(x)
	}
	return err
}

func (p *preview) liftSelectLimit() error {
	if p.selectLimit != "" {
		return nil
	}
	values, err := p.session.values("@@sql_select_limit")
	if err != nil {
		return err
	}
	p.selectLimit = values[0]
	if p.selectLimit == noSelectLimit {
		return nil
	}
	return p.session.must("SET SESSION sql_select_limit = " + noSelectLimit)
}

// close gives the session back as it was.
func (p *preview) close() error {
	if p.broken != nil || p.selectLimit == "" || p.selectLimit == noSelectLimit {
		return p.broken
	}
	p.session.setUpstreamDeadline(time.Now().Add(stallTime))
	defer p.session.setUpstreamDeadline(time.Time{})
	return p.session.must("SET SESSION sql_select_limit = " + p.selectLimit)
}
