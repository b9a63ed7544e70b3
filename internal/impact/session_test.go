package impact

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/catalog"
	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	mysqldial "writegate/mysqlwire/dial"
	pgdial "writegate/pgwire/dial"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// link is one session of a driver's.
type link interface {
	run(ctx context.Context, sql string, values []*string) (result *engine.Table, changed int64, err error)
}

type postgresLink struct{ conn *pgconn.PgConn }

func (l postgresLink) run(ctx context.Context, sql string, values []*string) (*engine.Table, int64, error) {
	params := make([][]byte, len(values))
	for i, value := range values {
		if value != nil {
			params[i] = []byte(*value)
		}
	}
	reader := l.conn.ExecParams(ctx, sql, params, nil, nil, nil)
	table := &engine.Table{}
	for _, field := range reader.FieldDescriptions() {
		table.Columns = append(table.Columns, field.Name)
	}
	for reader.NextRow() {
		row := make([]*string, len(table.Columns))
		for i, cell := range reader.Values() {
			if cell != nil {
				row[i] = new(string(cell))
			}
		}
		table.Rows = append(table.Rows, row)
	}
	tag, err := reader.Close()
	return table, tag.RowsAffected(), err
}

type mysqlLink struct {
	conn *client.Conn
	db   *testdb.DB
}

func (l mysqlLink) run(ctx context.Context, sql string, values []*string) (*engine.Table, int64, error) {
	killed := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_, _ = l.db.SQL.Exec(fmt.Sprint("KILL QUERY ", l.conn.GetConnectionID()))
		close(killed)
	})
	result, err := l.conn.Execute(sql, anyValues(values)...)
	if !stop() {
		<-killed
		return nil, 0, ctx.Err()
	}
	if err != nil {
		return nil, 0, err
	}
	table, err := tableOf(result)
	return table, int64(result.AffectedRows), err
}

// desk is a session in front of a database, as the gate would hand it to a preview.
type desk struct {
	*testdb.DB
	t        *testing.T
	link     link
	upstream config.Upstream
	catalog  *catalog.Cache
	timeout  time.Duration
	// changed says that the session counts changed rows, and open that it is in a transaction.
	changed, open bool
	prepared      map[string]string
	request       *engine.Request
	// sent is every read that previews have sent on the session.
	sent []string
}

func each(t *testing.T, story func(t *testing.T, d *desk)) {
	for _, dialect := range testdb.Dialects {
		t.Run(string(dialect), func(t *testing.T) { story(t, newDesk(t, testdb.New(t, dialect), true)) })
	}
}

// newDesk opens a session. changed is a MySQL client that has not asked for matched rows.
func newDesk(t *testing.T, db *testdb.DB, changed bool) *desk {
	upstream, err := config.ParseUpstream(db.URL)
	require.NoError(t, err)
	d := &desk{DB: db, t: t, upstream: upstream, timeout: time.Minute, changed: changed && db.Dialect == classify.MySQL}
	d.catalog = catalog.New(upstream, classify.Vouched{Functions: []string{"vouched_note"}}, slog.New(slog.DiscardHandler))
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() { d.catalog.Run(ctx); close(stopped) }()
	t.Cleanup(func() { cancel(); <-stopped })
	require.NoError(t, d.catalog.Refresh(ctx))

	if db.Dialect == classify.MySQL {
		conn, err := mysqldial.Connect(ctx, upstream, func(c *client.Conn) error {
			if changed {
				return nil
			}
			return c.SetCapability(mysql.CLIENT_FOUND_ROWS)
		})
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		d.link = mysqlLink{conn, db}
		return d
	}
	settings, err := pgdial.Config(upstream)
	require.NoError(t, err)
	settings.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: time.Minute}
	}
	conn, err := pgconn.ConnectConfig(ctx, settings)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	d.link = postgresLink{conn}
	return d
}

// pick chooses by dialect.
func (d *desk) pick(postgres, mysql string) string {
	if d.Dialect == classify.MySQL {
		return mysql
	}
	return postgres
}

// define changes the schema, and lets the classifier know.
func (d *desk) define(sql string) {
	d.t.Helper()
	d.Exec(d.t, sql)
	require.NoError(d.t, d.catalog.Refresh(d.t.Context()))
}

// do runs statements on the session itself.
func (d *desk) do(statements ...string) {
	d.t.Helper()
	for _, sql := range statements {
		_, _, err := d.link.run(context.Background(), sql, nil)
		require.NoError(d.t, err, sql)
		d.open = sql == "BEGIN" || d.open && sql != "ROLLBACK"
	}
}

func (d *desk) Scope(context.Context) (string, string, error) { return d.Name, "", nil }

func (d *desk) Query(ctx context.Context, sql string, part int, params []int) (*engine.Table, error) {
	d.sent = append(d.sent, sql)
	values := make([]*string, len(params))
	for i, param := range params {
		values[i] = d.request.Parts[part].Params[param]
	}
	// The session is left writable, so that only the preview's own care keeps it from writing.
	if d.open && d.Dialect == classify.Postgres {
		d.do("SAVEPOINT preview")
		defer d.do("ROLLBACK TO preview", "RELEASE preview")
	}
	table, _, err := d.link.run(ctx, sql, values)
	return table, err
}

func bound(values ...string) (params []*string) {
	for _, value := range values {
		params = append(params, &value)
	}
	return params
}

// job makes a request of the parts.
func (d *desk) job(parts ...engine.Part) Job {
	classifier := d.catalog.Current().Classifier
	d.request = &engine.Request{Parts: parts, CountsChanged: d.changed, Database: d}
	d.request.Env.Prepared = func(name string) (string, bool) { return d.prepared[name], d.prepared[name] != "" }
	if d.Dialect == classify.MySQL {
		d.request.Env.Database, d.request.Env.Charset = d.Name, "utf8mb4"
	}
	if d.open {
		d.request.Transaction = engine.WritableTransaction
	}
	for i := range parts {
		if i > 0 && parts[i].SQL == parts[i-1].SQL {
			parts[i].Verdict = parts[i-1].Verdict
			continue
		}
		parts[i].Verdict = classifier.Classify(parts[i].SQL, d.request.Env)
		require.Nil(d.t, parts[i].Verdict.Fault, "%.200s", parts[i].SQL)
	}
	return Job{Dialect: d.Dialect, Request: d.request, Classifier: classifier, Upstream: d.upstream, Timeout: d.timeout}
}

func (d *desk) previewAll(parts ...engine.Part) (impacts []*activity.Impact) {
	Preview(d.t.Context(), d.job(parts...), func(_, _ int, impact *activity.Impact) { impacts = append(impacts, impact) })
	return impacts
}

func (d *desk) preview(sql string, values ...string) *activity.Impact {
	d.t.Helper()
	impacts := d.previewAll(engine.Part{SQL: sql, Params: bound(values...)})
	require.Len(d.t, impacts, 1, sql)
	return impacts[0]
}

// exact previews a write, and holds the count to what the write then does.
func (d *desk) exact(want int64, sql string, values ...string) *activity.Impact {
	d.t.Helper()
	impact := d.preview(sql, values...)
	require.True(d.t, impact.Exact, "%s\n%s", sql, impact.Note)
	require.Equal(d.t, want, *impact.Rows, sql)
	err := d.try(sql, bound(values...), func(rows int64) { require.Equal(d.t, want, rows, sql) })
	require.NoError(d.t, err, sql)
	return impact
}

// inexact previews a write that has a count, and a note that says why it may be off.
func (d *desk) inexact(want int64, note, sql string) *activity.Impact {
	d.t.Helper()
	impact := d.preview(sql)
	require.False(d.t, impact.Exact, sql)
	require.Contains(d.t, impact.Note, note, sql)
	require.NotNil(d.t, impact.Rows, "%s\n%s", sql, impact.Note)
	require.Equal(d.t, want, *impact.Rows, sql)
	return impact
}

func (d *desk) uncounted(note, sql string) *activity.Impact {
	d.t.Helper()
	impact := d.preview(sql)
	require.Nil(d.t, impact.Rows, sql)
	require.False(d.t, impact.Exact, sql)
	require.Contains(d.t, impact.Note, note, sql)
	return impact
}

// try runs a write, looks at the result if it succeeded, and rolls it back.
func (d *desk) try(sql string, values []*string, look func(rows int64)) error {
	d.t.Helper()
	if d.open {
		d.do("SAVEPOINT try")
		defer d.do("ROLLBACK TO try")
	} else {
		d.do("BEGIN")
		defer d.do("ROLLBACK")
	}
	result, rows, err := d.link.run(context.Background(), sql, values)
	if err == nil {
		look(max(rows, int64(len(result.Rows))))
	}
	return err
}

// lines spells a sample: its columns, then each row as "before -> after".
func lines(sample *activity.Sample) []string {
	if sample == nil {
		return nil
	}
	out := []string{strings.Join(sample.Columns, "|")}
	for _, row := range sample.Rows {
		out = append(out, strings.TrimSpace(spelled(row.Before)+" -> "+spelled(row.After)))
	}
	return out
}

func spelled(row []*string) string {
	cells := make([]string, len(row))
	for i, cell := range row {
		if cells[i] = "NULL"; cell != nil {
			cells[i] = *cell
		}
	}
	return strings.Join(cells, "|")
}
