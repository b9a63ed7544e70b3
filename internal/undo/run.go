package undo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"writegate/internal/config"
	"writegate/internal/impact/capture"
)

const (
	// commitTime bounds the wait for a commit's answer.
	commitTime = 30 * time.Second
	// patience is how many rows in a row may meet a constraint before the rest wait for the next round.
	patience = 100
)

// ErrInDoubt is wrapped by the error of a Run whose commit was sent and not answered. After any other
// error, nothing has changed.
var ErrInDoubt = errors.New("the database did not answer the commit, so the undo may or may not stand")

// leftOut is the conflict of a row that an approved card skips.
const leftOut = "its card left it out"

// Terms are what an operator has approved.
type Terms struct {
	// SkipChanged lets the undo go on without the rows that have changed since. Skipped are those that
	// its card left out, which stay out even if they have changed back.
	SkipChanged bool
	Skipped     capture.Keys
	// Connected, if not nil, is told the undo's database session before that changes anything.
	Connected func(server string, backend uint64) error
	// BeforeCommit has the last word.
	BeforeCommit func(*Report) error
}

// Run locks the rows, checks them again, restores them, reads them back and commits. Ending ctx rolls it back.
func (p *Plan) Run(ctx context.Context, upstream config.Upstream, terms Terms) (*Report, error) {
	skipped := terms.Skipped.Set()
	for _, t := range p.tables {
		for i := 0; len(skipped) > 0 && i < len(t.places); i++ {
			if skipped[t.places[i].identity().Digest()] {
				t.places[i].oppose(leftOut)
			}
		}
	}
	s, err := open(ctx, upstream, p, true)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if terms.Connected != nil {
		if err := terms.Connected(s.backend()); err != nil {
			return nil, err
		}
	}
	report, err := s.restore(ctx, terms.SkipChanged)
	if err == nil {
		err = terms.BeforeCommit(report)
	}
	if err != nil {
		return nil, p.explain(err)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTime)
	defer cancel()
	_, err = s.query(ctx, "COMMIT")
	if _, refused := errors.AsType[*refusal](err); err != nil && !refused {
		return report, fmt.Errorf("%w: %w", ErrInDoubt, err)
	}
	return report, p.explain(err)
}

// Acceptable says why an undo with this report must not go on, if it must not.
func (r *Report) Acceptable(skipChanged bool) error {
	switch {
	case len(r.Conflicts) > 0 && r.Rows() == 0:
		return &Failure{"every row has changed since the write", r.Conflicts.String()}
	case len(r.Conflicts) > 0 && !skipChanged:
		return &Failure{"some rows have changed since the write (--skip-changed restores the others)", r.Conflicts.String()}
	case r.Rows() == 0:
		return errors.New("the write changed no rows")
	}
	return nil
}

// explain keeps a server's message off the record, and from operators too if it could quote a secret.
func (p *Plan) explain(err error) error {
	refused, ok := errors.AsType[*refusal](err)
	if !ok {
		return err
	}
	failure := &Failure{"the database refused with error " + refused.code, refused.message}
	for _, t := range p.tables {
		if slices.ContainsFunc(t.Columns, func(c capture.Column) bool { return c.Secret }) {
			failure.Detail = ""
		}
	}
	return failure
}

func (s *session) restore(ctx context.Context, skipChanged bool) (*Report, error) {
	if err := s.check(ctx); err != nil {
		return nil, err
	}
	report := s.plan.report()
	if err := report.Acceptable(skipChanged); err != nil {
		return nil, err
	}
	for steps := s.plan.steps; len(steps) > 0; {
		n := 1
		for n < len(steps) && steps[n].statement == steps[0].statement {
			n++
		}
		if err := s.reverse(ctx, steps[:n]); err != nil {
			return nil, err
		}
		steps = steps[n:]
	}
	if err := s.checkConstraints(ctx); err != nil {
		return nil, err
	}
	for _, t := range s.plan.tables {
		inexact, err := s.verify(ctx, t)
		if err != nil {
			return nil, err
		}
		report.Inexact = append(report.Inexact, inexact...)
	}
	report.Made = s.plan.made()
	return report, nil
}

// task is moves of one action on one table, and where it stands in a round.
type task struct {
	table *table
	moves []*move
	// misses counts the latest moves that met a constraint, with none made between them.
	misses int
}

// reverse takes back one statement. Rows may depend on each other in any order, by foreign or unique
// keys, so those that meet a constraint are tried again, from the other end, for as long as some succeed.
func (s *session) reverse(ctx context.Context, steps []*step) error {
	var tasks []*task
	for _, step := range steps {
		for _, action := range actions {
			tasks = append(tasks, &task{table: step.table, moves: step.doing(action)})
		}
	}
	var obstacle error
	for idleRounds := 0; idleRounds < 2; {
		made, left := 0, 0
		for _, task := range tasks {
			moves := task.moves
			task.moves, task.misses = nil, 0
			for rest := moves; len(rest) > 0; {
				n := batch(rest, rowsOf)
				if err := s.try(ctx, task, rest[:n], &obstacle); err != nil {
					return err
				}
				rest = rest[n:]
			}
			made, left = made+len(moves)-len(task.moves), left+len(task.moves)
			slices.Reverse(task.moves)
		}
		if left == 0 {
			return nil
		}
		if idleRounds++; made > 0 {
			idleRounds = 0
		}
	}
	return obstacle
}

// try makes as many of some moves as it can, and gives the others back to their task.
func (s *session) try(ctx context.Context, task *task, moves []*move, obstacle *error) error {
	for len(moves) > 0 && task.misses < patience {
		sql, n := s.statement(task.table, moves)
		err := s.attempt(ctx, sql)
		refused, ok := errors.AsType[*refusal](err)
		switch {
		case err == nil:
			task.misses = 0
		case !ok || !refused.constraint:
			return err
		case n == 1:
			*obstacle, task.moves, task.misses = err, append(task.moves, moves[0]), task.misses+1
		default:
			for half := range slices.Chunk(moves[:n], (n+1)/2) {
				if err := s.try(ctx, task, half, obstacle); err != nil {
					return err
				}
			}
		}
		moves = moves[n:]
	}
	task.moves = append(task.moves, moves...)
	return nil
}

// statement gives SQL for the first of some moves, or for more of them, and says for how many.
func (s *session) statement(t *table, moves []*move) (sql string, taken int) {
	switch moves[0].action() {
	case Remove:
		places := make([]*place, len(moves))
		for i, m := range moves {
			places[i] = m.from
		}
		return fmt.Sprintf("DELETE FROM %s WHERE %s", s.quote(t.Schema, t.Name), at(s, t, "", places...)), len(moves)
	case Reinsert:
		columns, rows := t.writable(), make([]string, len(moves))
		for i, m := range moves {
			rows[i] = tuple(s, t, columns, m.After.Pick(columns))
		}
		return fmt.Sprintf("INSERT INTO %s (%s) %s %s", s.quote(t.Schema, t.Name), strings.Join(qualified(s, "", t.names(columns)), ", "),
			s.insertion(), strings.Join(rows, ", ")), len(moves)
	default:
		return s.revert(t, moves)
	}
}

// verify reads a table's rows back. It sets again what the table's triggers have overwritten, if it can,
// and otherwise names those columns.
func (s *session) verify(ctx context.Context, t *table) (inexact []string, _ error) {
	misses, err := s.misses(ctx, t)
	if err != nil || misses == nil {
		return nil, err
	}
	err = s.withoutTriggers(ctx, t, func() error {
		for rest := misses; len(rest) > 0; {
			sql, n := s.revert(t, rest[:batch(rest, rowsOf)])
			if _, err := s.query(ctx, sql); err != nil {
				return err
			}
			rest = rest[n:]
		}
		return nil
	})
	if err == nil {
		misses, err = s.misses(ctx, t)
	}
	if err != nil && !errors.Is(err, errTriggersStay) {
		return nil, err
	}
	for _, column := range t.touched(misses) {
		inexact = append(inexact, t.Label+"."+t.Columns[column].Name)
	}
	if inexact != nil && !t.Triggered {
		return nil, fmt.Errorf("the database did not take back the old values of %s", strings.Join(inexact, ", "))
	}
	return inexact, nil
}

// misses gives a move for each row that is not yet as it was.
func (s *session) misses(ctx context.Context, t *table) (moves []*move, _ error) {
	if err := s.read(ctx, t); err != nil {
		return nil, err
	}
	for _, p := range t.places {
		switch {
		case p.skipped(), t.same(p.found, p.was):
		case p.found == nil || p.was == nil:
			return nil, fmt.Errorf("a trigger, a rule or a policy kept a row of %s from being restored", t.Label)
		default:
			moves = append(moves, &move{Change: capture.Change{Before: p.found, After: p.was}, from: p, to: p})
		}
	}
	return moves, nil
}

// touched gives the columns that any of some updates changes.
func (t *table) touched(moves []*move) (columns []int) {
	for _, m := range moves {
		columns = append(columns, t.differences(m.Before, m.After)...)
	}
	slices.Sort(columns)
	return slices.Compact(columns)
}
