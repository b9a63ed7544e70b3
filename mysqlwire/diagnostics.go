package mysqlwire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/classify"
	mysqlclass "writegate/classify/mysql"
	"writegate/mysqlwire/codec"
)

// maxConditions is the most warnings that are kept, and MySQL's default for max_error_count.
const maxConditions = 1024

// diagnostics is what the client's last statement left for the next to ask about. Mostly the server
// still has it. Where the proxy's own statements have wiped it, the question is rewritten.
type diagnostics struct {
	// disturbed says that the server's ROW_COUNT() is not rowCount.
	disturbed bool
	rowCount  int64
	// raised says that the server has conditions for the client; saved that conditions stands for them.
	raised, saved bool
	conditions    []condition
	// foundRows is FOUND_ROWS() from before a SELECT of the proxy's own, or empty.
	foundRows string
}

// condition is a row of SHOW WARNINGS.
type condition struct {
	level   string
	code    int
	message string
	// state is empty if SHOW WARNINGS gave the condition.
	state string
}

// forget precedes a statement that replaces the conditions.
func (d *diagnostics) forget() { d.raised, d.saved, d.conditions = false, false, nil }

// ended follows the server's reply to the client. Some statements keep the conditions.
func (d *diagnostics) ended(x *exchange, keeps bool) {
	d.disturbed, d.rowCount = false, x.rowCount
	if x.Failure != nil || !keeps {
		d.forget()
		d.raised = x.Failure != nil || x.Warnings > 0
	}
	if x.Failure == nil && x.rowCount < 0 {
		d.foundRows = ""
	}
}

// failed follows an error that the server does not have.
func (d *diagnostics) failed(failure *mysql.MyError) {
	d.disturbed, d.rowCount = true, -1
	d.raised, d.saved = false, true
	d.conditions = []condition{{"Error", int(failure.Code), failure.Message, failure.State}}
}

// keepsConditions reports whether a Diagnostic statement leaves the conditions for the next.
func (s *session) keepsConditions(t *step) bool {
	return strings.HasPrefix(t.Verb, "SHOW") || strings.HasPrefix(t.Verb, "GET") ||
		t.Kind == classify.Read && s.login.server.isMariaDB() && !t.Says(classify.FromOrTable)
}

// saveDiagnostics precedes a statement of the proxy's own, which may be one that selects.
func (s *session) saveDiagnostics(selects bool) error {
	d := &s.left
	d.disturbed = true
	if d.raised {
		table := &collector{limit: maxConditions}
		if _, err := s.unseen("SHOW WARNINGS LIMIT "+strconv.Itoa(maxConditions), table); err != nil {
			return err
		}
		d.raised, d.saved = false, true
		for _, row := range table.Rows {
			if cells := texts(row); len(cells) == 3 {
				code, _ := strconv.Atoi(cells[1])
				d.conditions = append(d.conditions, condition{cells[0], code, cells[2], ""})
			}
		}
	}
	// A session that is being set up has found no rows.
	if selects && d.foundRows == "" && s.env.Charset != "" {
		table := &collector{limit: 1}
		if _, err := s.unseen(selectValues([]string{"FOUND_ROWS()"}), table); err != nil {
			return err
		}
		if len(table.Rows) == 1 && len(table.Columns) == 1 {
			d.foundRows = texts(table.Rows[0])[0]
		}
	}
	return nil
}

// restate rewrites a Diagnostic statement, if the server can no longer answer it.
func (d *diagnostics) restate(t *step, x *exchange, env classify.Env) {
	if !d.disturbed && !d.saved && d.foundRows == "" {
		return
	}
	if show, ok := mysqlclass.ParseShowConditions(string(t.sql), env); ok {
		if d.saved {
			t.replace(d.show(show.Count, show.Errors, show.Limit))
		}
		return
	}
	if t.Verb == "GET DIAGNOSTICS" {
		d.restateGet(t, env)
		return
	}
	rewrite(t, x, env, d.counter)
}

// rewrite gives each session value in a statement the value that is known for it, and keeps the columns' names.
func rewrite(t *step, x *exchange, env classify.Env, value func(name string) (string, bool)) {
	var names []string
	var restated []byte
	copied := 0
	for found := range mysqlclass.SessionValues(string(t.sql), env) {
		known, ok := value(found.Name)
		if !ok {
			continue
		}
		// The counter stays in the text, so the column keeps its type.
		counter := string(t.sql[found.Start:found.End])
		sum := fmt.Sprintf("(%s*0+%s)", counter, known)
		names = append(names, sum, counter)
		restated = append(append(restated, t.sql[copied:found.Start]...), sum...)
		copied = found.End
	}
	if names != nil {
		t.replace(append(restated, t.sql[copied:]...))
		x.rename = strings.NewReplacer(names...)
	}
}

func (d *diagnostics) counter(name string) (string, bool) {
	switch name {
	case "row_count()":
		return strconv.FormatInt(d.rowCount, 10), d.disturbed
	case "found_rows()":
		return d.foundRows, d.foundRows != ""
	case "@@warning_count", "@@error_count":
		return strconv.Itoa(len(d.only(name == "@@error_count"))), d.saved
	}
	return "", false
}

func (d *diagnostics) only(errors bool) []condition {
	return slices.DeleteFunc(slices.Clone(d.conditions), func(c condition) bool { return errors && c.level != "Error" })
}

// show gives a SELECT with the result of SHOW [COUNT(*)] WARNINGS or ERRORS.
func (d *diagnostics) show(count, errors bool, limit string) []byte {
	conditions := d.only(errors)
	switch {
	case count && errors:
		return fmt.Appendf(nil, "SELECT %d AS `@@session.error_count` LIMIT 1", len(conditions))
	case count:
		return fmt.Appendf(nil, "SELECT %d AS `@@session.warning_count` LIMIT 1", len(conditions))
	case len(conditions) == 0:
		conditions, limit = []condition{{}}, " LIMIT 0"
	case limit == "":
		limit = fmt.Sprintf(" LIMIT %d", len(conditions))
	}
	selects := make([]string, len(conditions))
	for i, c := range conditions {
		selects[i] = fmt.Sprintf("SELECT %s AS `Level`, %d AS `Code`, %s AS `Message`", literal(c.level), c.code, literal(c.message))
	}
	return []byte(strings.Join(selects, " UNION ALL ") + limit)
}

// notice adds a warning to a reply that has succeeded, and to its OK packet's info.
func (s *session) notice(x *exchange, message string) error {
	if err := s.saveDiagnostics(false); err != nil {
		return err
	}
	s.left.saved = true
	s.left.conditions = append(s.left.conditions, condition{"Warning", mysql.ER_SIGNAL_WARN, message, "01000"})

	payload := bytes.Clone(s.toClient.Buf[x.last.Offset+codec.HeaderSize:])
	binary.LittleEndian.PutUint16(payload[x.warningsAt:], min(x.Warnings, 0xfffe)+1)
	if payload[0] == mysql.OK_HEADER {
		f := codec.Fields{Rest: payload[x.warningsAt+2:]}
		info := strings.TrimSpace(string(f.Counted()) + "  " + codec.FromUTF8(message, s.env.Charset))
		payload = append(codec.AppendCounted(slices.Clip(payload[:x.warningsAt+2]), []byte(info)), f.Rest...)
	}
	s.toClient.Rewind(x.last)
	s.toClient.Packet(payload)
	return nil
}
