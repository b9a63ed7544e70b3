package gate

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
)

const (
	// shownSQLBytes is how much of its statement a session shows.
	shownSQLBytes = 1 << 10
	// maxUsedBytes bounds the text that is kept of a transaction's statements.
	maxUsedBytes = 16 << 10
	// maxWrittenTables bounds the tables that are kept of a transaction's writes.
	maxWrittenTables = 20
)

// doing is what a session runs, and what its transaction has used. Its mutex is the session's own, so a
// read never waits for it.
type doing struct {
	// statements counts the statements that have begun.
	statements atomic.Uint64
	// permitted is the kind of the permitted request that is running, or Read if none is.
	permitted atomic.Uint32
	// rested says that the session has been outside a transaction since its last statement began.
	rested atomic.Bool

	mu sync.Mutex
	// sql is the start of the latest text, with no passwords.
	sql []byte
	// used has the texts of a MySQL transaction, since MariaDB does not say who holds a metadata lock.
	// usedMore says that the transaction may have used tables that they do not name.
	used     []byte
	usedMore bool
	// written has the tables that the transaction's writes name.
	written []string
}

// SetStatement implements engine.Gate.
func (s *Session) SetStatement(sql []byte, verdict *classify.Verdict) {
	d := &s.doing
	d.statements.Add(1)
	if verdict == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.rested.Swap(false) {
		d.used, d.usedMore, d.written = d.used[:0], false, nil
	}
	if s.connection.Upstream.Dialect == classify.MySQL && !d.usedMore {
		d.use(sql, verdict)
	}
	if call := callIn(verdict); call != nil {
		sql = []byte(call.Shown())
	} else if verdict.Masked != "" {
		sql = []byte(verdict.Masked)
	} else if verdict.Secrets != nil {
		sql = []byte(verdict.Secrets.Mask(string(sql[:min(len(sql), maxUsedBytes)])).SQL)
	}
	d.sql = append(d.sql[:0], sql[:min(len(sql), shownSQLBytes+1)]...)
}

func (d *doing) use(sql []byte, verdict *classify.Verdict) {
	d.usedMore = len(d.used)+len(sql) > maxUsedBytes
	for i := 0; i < len(verdict.Statements) && !d.usedMore; i++ {
		statement := &verdict.Statements[i]
		d.usedMore = statement.StoredCode || statement.Control == classify.Execute
	}
	if !d.usedMore {
		d.used = append(append(d.used, sql...), ' ')
	}
}

// showRequest has the session show the first text of a request that needs a permission.
func (s *Session) showRequest(request *engine.Request) {
	i := max(0, slices.IndexFunc(request.Parts, func(p engine.Part) bool { return p.Verdict.Kind != classify.Read }))
	part := &request.Parts[i]
	s.SetStatement([]byte(part.SQL[:min(len(part.SQL), maxUsedBytes+1)]), part.Verdict)
}

// beginWrite notes that a permitted statement is about to be sent.
func (d *doing) beginWrite(statement *classify.Statement) {
	kind := max(statement.Kind, classify.Edit)
	if strings.HasPrefix(statement.Verb, "LOCK") {
		kind = max(kind, classify.Schema) // it queues others as a schema change does
	}
	d.permitted.Store(max(d.permitted.Load(), uint32(kind)))
	d.mu.Lock()
	defer d.mu.Unlock()
	if tables := statement.Tables; len(tables) > 0 && len(d.written) < maxWrittenTables && !slices.Contains(d.written, tables[0]) {
		d.written = append(d.written, strings.Clone(tables[0]))
	}
}

// endWrite notes that a permitted request has ended. What follows it is timed afresh.
func (d *doing) endWrite() {
	d.statements.Add(1)
	d.permitted.Store(uint32(classify.Read))
}

func (d *doing) running() classify.Kind { return classify.Kind(d.permitted.Load()) }

// mayHaveUsed reports whether the transaction may hold one of the tables, which are spelled as in SQL.
func (d *doing) mayHaveUsed(tables []string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	words := bytes.FieldsFunc(d.used, func(r rune) bool { return strings.ContainsRune(" \t\r\n`\"'.,;()/*", r) })
	return slices.ContainsFunc(tables, func(table string) bool {
		name := []byte(strings.Trim(table[strings.LastIndexAny(table, ". ")+1:], "`\""))
		return d.usedMore || slices.ContainsFunc(words, func(word []byte) bool { return bytes.EqualFold(word, name) })
	})
}

func (d *doing) writtenTables() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.written)
}

// SQL gives the start of what the session is running or last ran, with no passwords.
func (s *Session) SQL() string {
	s.doing.mu.Lock()
	sql := string(s.doing.sql)
	s.doing.mu.Unlock()
	return activity.ValidText(cut(sql, shownSQLBytes))
}

// SetBackend implements engine.Gate.
func (s *Session) SetBackend(id uint64) { s.backend.Store(id) }

// Backend is the database's id for the session, or 0 until it has logged in.
func (s *Session) Backend() uint64 { return s.backend.Load() }
