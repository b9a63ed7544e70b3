package impact

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/jackc/pgx/v5/pgconn"

	"writegate/classify"
	"writegate/internal/engine"
)

// maxQueryBytes bounds a derived read.
const maxQueryBytes = 2 << 20

// obstacle says why there is no answer, in words that are fit for the log.
type obstacle string

func (o obstacle) Error() string { return string(o) }

const (
	errTimeUp     obstacle = "the time limit passed"
	errTooLong    obstacle = "the statement is too long"
	errUnreadable obstacle = "the statement has a form that is not counted"
	errNoTable    obstacle = "the table was not found"
	errDiagnostic obstacle = "the statement uses what the one before it left, which a read would replace"
)

var errTooMany = obstacle(fmt.Sprintf("only the first %d statements of a request are counted", maxCounted))

// explain words an error. The server's own message may quote a row, so only its code is used.
func explain(err error) string {
	var code string
	if o, ok := errors.AsType[obstacle](err); ok {
		return string(o)
	} else if denial, ok := errors.AsType[*engine.Denial](err); ok {
		return denial.Text
	} else if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		code = e.Code
	} else if e, ok := errors.AsType[*mysql.MyError](err); ok {
		code = strconv.Itoa(int(e.Code))
	}
	switch code {
	case "":
		return "the database could not be read"
	case "42P01", "1146":
		return "a table was not found"
	case "42703", "1054":
		return "a column was not found"
	case "42501", "1142", "1143":
		return "the upstream account may not read the table"
	}
	return "the database answered with error " + code
}

// source runs a read, given in UTF-8, with some of the current part's bound values.
type source func(ctx context.Context, sql string, params []int) (*engine.Table, error)

// session is the client's own session.
func (p *preview) session(ctx context.Context, sql string, params []int) (*engine.Table, error) {
	encoded, err := p.encode(sql)
	if err != nil {
		return nil, err
	}
	return p.Request.Database.Query(ctx, encoded, p.part, params)
}

func (p *preview) decode(sql string) string {
	if p.Request.Charset != nil {
		if decoded, err := p.Request.Charset.NewDecoder().String(sql); err == nil {
			return decoded
		}
	}
	return sql
}

func (p *preview) encode(sql string) (string, error) {
	if p.Request.Charset == nil {
		return sql, nil
	}
	encoded, err := p.Request.Charset.NewEncoder().String(sql)
	if err != nil {
		return "", obstacle("a name cannot be written in the session's character set")
	}
	return encoded, nil
}

// spell gives a query's text, and the bound value that each of its placeholders takes.
func (p *preview) spell(query code) (sql string, params []int) {
	numbers := map[int]int{}
	sql = query.spell(func(t token) string {
		if p.Dialect == classify.MySQL {
			params = append(params, t.param)
			return "?"
		}
		if numbers[t.param] == 0 {
			params = append(params, t.param)
			numbers[t.param] = len(params)
		}
		return "$" + strconv.Itoa(numbers[t.param])
	})
	return sql, params
}

// vet spells a query, if the classifier finds it to be a plain read.
func (p *preview) vet(query code) (sql string, params []int, err error) {
	if query.size() > maxQueryBytes {
		return "", nil, errTooLong
	}
	sql, params = p.spell(query)
	bound := len(p.Request.Parts[p.part].Params)
	if slices.ContainsFunc(params, func(i int) bool { return i < 0 || i >= bound }) {
		return "", nil, obstacle("a placeholder has no value")
	}
	judged := sql
	if p.Dialect == classify.MySQL {
		if judged, err = p.encode(sql); err != nil {
			return "", nil, err
		}
	}
	verdict := p.Classifier.Classify(judged, p.Request.Env)
	switch {
	case verdict.Fault != nil || len(verdict.Statements) != 1:
		return "", nil, errUnreadable
	case p.Redefined:
		return "", nil, obstacle("its transaction has defined code that a read might run")
	case verdict.Kind != classify.Read:
		return "", nil, obstacle("the statement " + verdict.Reason)
	case verdict.Statements[0].Is(classify.Unfenced):
		return "", nil, obstacle("the statement calls a function that is only vouched for")
	case verdict.Statements[0].Control != classify.NoControl ||
		verdict.Statements[0].Is(classify.Settings|classify.Relexes|classify.Diagnostic):
		return "", nil, obstacle("reading its rows would change the session's state")
	}
	return sql, params, nil
}

// send is the only way by which a derived statement reaches a database.
func (p *preview) send(ctx context.Context, to source, query code) (*engine.Table, error) {
	if ctx.Err() != nil {
		return nil, errTimeUp
	}
	sql, params, err := p.vet(query)
	if err != nil {
		return nil, err
	}
	result, err := to(ctx, sql, params)
	if err != nil && ctx.Err() != nil {
		return nil, errTimeUp
	}
	return result, err
}

// lookup reads the catalog, with NULL as the empty string. One that the counting time cuts short is
// repeated in the grace, since an estimate needs it too.
func (p *preview) lookup(format string, args ...any) ([][]string, error) {
	query, ctx := raw(fmt.Sprintf(format, args...)), p.current()
	if p.measuring { // the text is this package's own, and the transaction may write already
		if d, ok := p.dialect.(*mysqlDialect); ok {
			if result := d.describeApart(ctx, query.String()); result != nil {
				return texts(result), nil
			}
		}
		result, err := p.session(ctx, query.String(), nil)
		if err != nil {
			return nil, err
		}
		return texts(result), nil
	}
	result, err := p.send(ctx, p.session, query)
	if errors.Is(err, errTimeUp) && ctx == p.counting {
		result, err = p.send(p.current(), p.session, query)
	}
	if err != nil {
		return nil, err
	}
	return texts(result), nil
}

func texts(result *engine.Table) [][]string {
	rows := make([][]string, len(result.Rows))
	for i, row := range result.Rows {
		rows[i] = make([]string, len(row))
		for j, cell := range row {
			if cell != nil {
				rows[i][j] = *cell
			}
		}
	}
	return rows
}

// numbers runs a query of one row of counts, within the counting time.
func (p *preview) numbers(to source, query code) ([]int64, error) {
	result, err := p.send(p.counting, to, query)
	if err != nil {
		return nil, err
	}
	return numbersOf(result)
}

func numbersOf(result *engine.Table) ([]int64, error) {
	if len(result.Rows) != 1 {
		return nil, errUnreadable
	}
	var counts []int64
	for _, cell := range texts(result)[0] {
		n, err := strconv.ParseInt(cell, 10, 64)
		if err != nil {
			return nil, err
		}
		counts = append(counts, n)
	}
	return counts, nil
}

// optional reads a number that the catalog may lack.
func optional(cell string) *int64 {
	if n, err := strconv.ParseInt(cell, 10, 64); err == nil {
		return &n
	}
	return nil
}

func firstColumn(rows [][]string) []string {
	cells := make([]string, len(rows))
	for i, row := range rows {
		cells[i] = row[0]
	}
	return cells
}

// whole rounds a planner's number, which may be larger than any count.
func whole(rows float64) int64 { return int64(min(math.Round(rows), 1<<53)) }
