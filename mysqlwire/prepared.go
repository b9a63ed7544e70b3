package mysqlwire

import (
	"bytes"
	"encoding/binary"
	"math"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/mysqlwire/codec"
	"writegate/mysqlwire/guard"
)

var errPreparedElsewhere = engine.Deny(engine.Rejected, "the database, character set or sql_mode has changed "+
	"since this statement was prepared; prepare it again")

// prepared is a statement made by COM_STMT_PREPARE, under the server's id.
type prepared struct {
	id  uint32
	sql []byte
	// env is the one that it was prepared in; verdict holds for generation.
	env        classify.Env
	verdict    *classify.Verdict
	generation uint64
	// deferred says that the server has a stand-in, and is sent the text with each execution.
	deferred bool

	params int
	// types are those last bound. The server lacks them if that execution never reached it.
	types          []byte
	serverHasTypes bool
	// long keeps long data until the execution is permitted, and longFault a denial that had no reply to go in.
	long      map[int][]byte
	longBytes int
	longFault *engine.Denial
}

// prepare serves COM_STMT_PREPARE. MariaDB runs stored functions while it prepares, so text that may
// reach one which writes stays with the proxy until an execution is permitted. So does a write while
// the connection is locked.
func (s *session) prepare(sql []byte) error {
	s.newest = 0
	p := &prepared{env: s.env, generation: s.gate.Generation(), verdict: s.gate.Classify(sql, s.env)}
	r := request{sql: sql, env: s.env, verdict: p.verdict}
	statement := r.statement(0)
	if len(p.verdict.Statements) > 1 {
		return s.refuse(&r, errOneStatement)
	}
	if p.verdict.Fault != nil {
		asked := s.describe(&r)
		asked.Preparing = true
		if answer := s.gate.Decide(s.ctx, asked); answer.Action != engine.Pass {
			return answer.Denial
		}
	}

	text, right := sql, guard.Read
	switch {
	case statement.Call != nil:
		text = callStandIn(statement.Call)
	case statement.Control == classify.Status:
		text = s.statusQuery()
	case statement.Kind == classify.Read && !statement.Is(classify.Unfenced|classify.ExplainsWrite):
	case statement.Kind == classify.Read && !statement.Is(classify.ExplainsWrite) && s.guard.Transaction() != engine.WritableTransaction:
	case (statement.Kind == classify.Edit || statement.Kind == classify.Schema) && !statement.Is(classify.Unfenced) &&
		s.guard.Transaction() != engine.ReadOnlyTransaction && s.gate.Tx.MayWrite() && s.guard.CanPlan():
		right = guard.Plan
	default:
		text, p.deferred = []byte(standIn(p.verdict.Params)), true
	}
	if !statement.Is(classify.Diagnostic) {
		s.left.forget()
	}
	if denial := s.gate.Memory.Take(len(sql) + preparedOverhead); denial != nil {
		return s.refuse(&r, denial)
	}
	x := exchange{shape: statementInfo}
	err := s.guard.Prepare(right, func() error { return s.sendPrepare(&x, text) })
	if err != nil || x.Failure != nil {
		s.gate.Memory.Give(len(sql) + preparedOverhead)
		return err
	}
	if s.prepared[x.statement] != nil {
		s.gate.Memory.Give(len(sql) + preparedOverhead)
		return errBadReply
	}
	p.id, p.params, p.sql = x.statement, x.params, bytes.Clone(sql)
	if s.prepared == nil {
		s.prepared = map[uint32]*prepared{}
	}
	s.prepared[p.id], s.newest = p, p.id
	return nil
}

func (s *session) sendPrepare(x *exchange, sql []byte) error {
	if err := s.saveDiagnostics(false); err != nil {
		return err
	}
	if err := s.beginStatement(); err != nil {
		return err
	}
	if err := s.roundTrip(x, mysql.COM_STMT_PREPARE, sql); err != nil {
		return err
	}
	if _, err := s.afterReply(x); err != nil {
		return err
	}
	if x.Failure != nil {
		s.left.ended(x, false)
	}
	return nil
}

// standIn is a statement that does nothing with n parameters.
func standIn(n int) string { return "DO 0" + strings.Repeat(", ?", n) }

// lookUp finds the statement that a command names. MariaDB's drivers send an execution right behind
// its prepare, under the largest id; that is replaced in body.
func (s *session) lookUp(body []byte) (*prepared, *engine.Denial) {
	if len(body) < 4 {
		return nil, codec.ErrMalformed
	}
	id := binary.LittleEndian.Uint32(body)
	if id == math.MaxUint32 && s.newest != 0 {
		id = s.newest
		binary.LittleEndian.PutUint32(body, id)
	}
	if p := s.prepared[id]; p != nil {
		return p, nil
	}
	return nil, engine.Deny(engine.NoSuchStatement, "this session has no prepared statement %d", id)
}

// execute serves COM_STMT_EXECUTE.
func (s *session) execute(body []byte) error {
	p, denial := s.lookUp(body)
	if denial != nil {
		return denial
	}
	defer s.dropLongData(p)
	defer s.scratch.release()
	if generation := s.gate.Generation(); generation != p.generation {
		p.generation, p.verdict = generation, s.gate.Classify(p.sql, p.env)
	}
	c, denial := decodeCall(body, p, s.scratch.values)
	s.scratch.values = c.values
	r := request{sql: p.sql, env: p.env, verdict: p.verdict}
	switch {
	case p.longFault != nil:
		return s.refuse(&r, p.longFault)
	case denial != nil:
		return s.refuse(&r, denial)
	case !sameEnv(p.env, s.env) && !s.portable(p):
		return s.refuse(&r, errPreparedElsewhere)
	}
	r.call = c
	return s.handle(&r)
}

// portable reports whether a statement may run though the Env has changed. After DDL a server reads
// the text again, in the database that it was prepared in but with the settings of the moment.
func (s *session) portable(p *prepared) bool {
	now := s.env
	now.Database = p.env.Database
	return !p.deferred && (sameEnv(now, p.env) || alike(p.verdict, s.gate.Classify(p.sql, now)))
}

// addLongData serves COM_STMT_SEND_LONG_DATA, which has no reply.
func (s *session) addLongData(body []byte) {
	p, _ := s.lookUp(body)
	if p == nil || p.longFault != nil {
		return
	}
	f := codec.Fields{Rest: body[4:]}
	index := int(f.Uint(2))
	switch {
	case f.Short || index >= p.params:
		p.longFault = codec.ErrMalformed
	case p.longBytes+len(f.Rest) > engine.MaxRequestBytes:
		p.longFault = engine.ErrTooLarge
	default:
		p.longFault = s.gate.Memory.Take(len(f.Rest))
	}
	if p.longFault != nil {
		return
	}
	if p.long == nil {
		p.long = map[int][]byte{}
	}
	p.long[index] = append(p.long[index], f.Rest...)
	p.longBytes += len(f.Rest)
}

func (s *session) dropLongData(p *prepared) {
	s.gate.Memory.Give(p.longBytes)
	p.long, p.longBytes, p.longFault = nil, 0, nil
}

func (s *session) resetStatement(body []byte) error {
	p, denial := s.lookUp(body)
	if denial != nil {
		return denial
	}
	s.dropLongData(p)
	return s.pass(exchange{}, mysql.COM_STMT_RESET, body[:4])
}

// closeStatement serves COM_STMT_CLOSE, which has no reply.
func (s *session) closeStatement(body []byte) error {
	p, _ := s.lookUp(body)
	if p == nil {
		return nil
	}
	s.forgetPrepared(p)
	if err := s.toServer.Command(mysql.COM_STMT_CLOSE, body[:4]); err != nil {
		return &lostError{err}
	}
	return nil
}

func (s *session) forgetPrepared(p *prepared) {
	s.dropLongData(p)
	s.gate.Memory.Give(len(p.sql) + preparedOverhead)
	delete(s.prepared, p.id)
}

// forgetStatements follows a reset, which closes every prepared statement.
func (s *session) forgetStatements() {
	for _, p := range s.prepared {
		s.forgetPrepared(p)
	}
	for name := range s.named {
		s.forgetNamed(name)
	}
}

// preparedOverhead is what a prepared statement takes beyond its text, with its verdict.
const preparedOverhead = 512
