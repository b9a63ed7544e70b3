package undo

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"writegate/classify"
	"writegate/internal/config"
	"writegate/internal/impact/capture"
)

// The size of one statement.
const (
	batchRows  = 1000
	batchBytes = 1 << 20
)

// lockWaitSeconds is how long an undo waits for each of the application's locks.
const lockWaitSeconds = 5

// server is a session inside a transaction, and the SQL that differs between the databases.
type server interface {
	query(ctx context.Context, sql string) ([]capture.Row, error)
	// attempt runs a statement whose failure leaves the transaction usable.
	attempt(ctx context.Context, sql string) error
	// backend names the session as the database does.
	backend() (server string, id uint64)
	close()

	quote(name ...string) string
	literal(c capture.Column, value []byte) string
	// among is a condition that some columns hold one of a list of rows.
	among(columns []string, rows string) string
	// share is the clause with which a read sees the latest rows while others are being locked.
	share() string

	// columns gives a table's names and types as they are now, or none if it is gone.
	columns(ctx context.Context, t *table) ([]capture.Row, error)
	// references gives the foreign keys that point at a table. It may leave out those at columns that do not change.
	references(ctx context.Context, t *table, changes func(column string) bool) ([]reference, error)

	// insertion follows the column list of an INSERT, so that identity columns take the values given.
	insertion() string
	// revert gives an UPDATE for the first of some moves, or for more of them, and says for how many.
	revert(t *table, moves []*move) (sql string, taken int)
	// checkConstraints checks now what would be checked at the commit.
	checkConstraints(ctx context.Context) error
	// withoutTriggers runs an UPDATE that fires none of a table's triggers, or gives errTriggersStay.
	withoutTriggers(ctx context.Context, t *table, update func() error) error
}

var errTriggersStay = errors.New("the triggers cannot be turned off")

// reference is a foreign key that points at a table.
type reference struct {
	schema, name                string
	childColumns, parentColumns []string
	// acts says that the key deletes or changes its rows, where another would refuse.
	acts bool
	// hidden says that the account may not see all of its rows.
	hidden bool
}

// refusal is an error that the server gave.
type refusal struct {
	code, message string
	// constraint says that a key was in the way, which another order of the rows may mend.
	constraint bool
}

func (r *refusal) Error() string { return fmt.Sprintf("%s (%s)", r.message, r.code) }

// session carries out one plan.
type session struct {
	server
	plan *Plan
	// writing says that its reads lock their rows.
	writing bool
}

func open(ctx context.Context, upstream config.Upstream, plan *Plan, writing bool) (*session, error) {
	connect := openPostgres
	if upstream.Dialect == classify.MySQL {
		connect = openMySQL
	}
	server, err := connect(ctx, upstream, writing)
	if err != nil {
		return nil, fmt.Errorf("the undo could not log in to the database: %w", err)
	}
	return &session{server: server, plan: plan, writing: writing}, nil
}

// batch gives how many of the first items fit one statement.
func batch[T any](items []T, rows func(T) []capture.Row) (n int) {
	for size := 0; n < len(items) && n < batchRows && size < batchBytes; n++ {
		for _, row := range rows(items[n]) {
			for _, value := range row {
				size += 2*len(value) + 16
			}
		}
	}
	return n
}

func rowsOf(m *move) []capture.Row { return []capture.Row{m.Before, m.After} }

// keyBatches cuts places into the lists that one read takes.
func keyBatches(places []*place) iter.Seq[[]*place] {
	return func(yield func([]*place) bool) {
		for rest := places; len(rest) > 0; {
			n := batch(rest, func(p *place) []capture.Row { return []capture.Row{p.key} })
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// qualified gives columns as SQL, under an alias unless that is empty.
func qualified(s server, alias string, names []string) []string {
	columns := make([]string, len(names))
	for i, name := range names {
		if columns[i] = s.quote(name); alias != "" {
			columns[i] = alias + "." + columns[i]
		}
	}
	return columns
}

// tuple gives values for some of a table's columns, in parentheses.
func tuple(s server, t *table, columns []int, values capture.Row) string {
	literals := make([]string, len(columns))
	for i, column := range columns {
		literals[i] = s.literal(t.Columns[column], values[i])
	}
	return "(" + strings.Join(literals, ", ") + ")"
}

// at is a condition for the rows at some places.
func at(s server, t *table, alias string, places ...*place) string {
	keys := make([]string, len(places))
	for i, p := range places {
		keys[i] = tuple(s, t, t.Key, p.key)
	}
	return s.among(qualified(s, alias, t.names(t.Key)), strings.Join(keys, ", "))
}

// exact gives SQL that reads some columns in their forms.
func (s *session) exact(t *table, alias string, columns []int) []string {
	cells := qualified(s, alias, t.names(columns))
	for i, column := range columns {
		cells[i] = t.Columns[column].Read(cells[i])
	}
	return cells
}

// queryExact runs a query whose columns all come from exact.
func (s *session) queryExact(ctx context.Context, sql string) ([]capture.Row, error) {
	rows, err := s.query(ctx, sql)
	for _, row := range rows {
		for i, cell := range row {
			if cell != nil && err == nil {
				row[i], err = hex.AppendDecode([]byte{}, cell)
			}
		}
	}
	return rows, err
}

// read sets what is found at each of a table's places that are not skipped.
func (s *session) read(ctx context.Context, t *table) error {
	places := slices.DeleteFunc(slices.Clone(t.places), (*place).skipped)
	for _, p := range places {
		p.found = nil
	}
	cells := strings.Join(s.exact(t, "t", t.where(func(capture.Column) bool { return true })), ", ")
	for some := range keyBatches(places) {
		sql := fmt.Sprintf("SELECT %s FROM %s AS t WHERE %s", cells, s.quote(t.Schema, t.Name), at(s, t, "t", some...))
		if s.writing {
			sql += " FOR UPDATE"
		}
		rows, err := s.queryExact(ctx, sql)
		if err != nil {
			return err
		}
		for _, row := range rows {
			if p := t.byKey[row.Pick(t.Key).Digest()]; p != nil {
				p.found = row
			}
		}
	}
	return nil
}

// where gives the places of the columns that pass a test.
func (t *table) where(test func(capture.Column) bool) (columns []int) {
	for i, c := range t.Columns {
		if test(c) {
			columns = append(columns, i)
		}
	}
	return columns
}

func (t *table) writable() []int { return t.where(func(c capture.Column) bool { return !c.Generated }) }

// groupReferences reads rows of a key's name, its schema and table, one pair of columns, and its two flags.
func groupReferences(rows []capture.Row, err error) (references []reference, _ error) {
	for i, row := range rows {
		if i == 0 || !row[:3].Equal(rows[i-1][:3]) {
			references = append(references, reference{schema: string(row[1]), name: string(row[2]), acts: string(row[5]) == "1", hidden: string(row[6]) == "1"})
		}
		r := &references[len(references)-1]
		r.childColumns, r.parentColumns = append(r.childColumns, string(row[3])), append(r.parentColumns, string(row[4]))
	}
	return references, err
}
