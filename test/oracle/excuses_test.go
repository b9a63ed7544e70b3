package oracle

import (
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

var (
	// statedLimit matches the refusals of reads that the manual lists.
	statedLimit = regexp.MustCompile(`other statements ran between this portal's Bind and its Execute|client_encoding may have changed|` +
		`EXECUTE cannot run a statement that controls|what comes before may change how|some servers would run an executable comment`)
	diagnosticColumn = regexp.MustCompile(`(?i)(error|warning)_count|\b(Level|Code|Message)\b`)
	// blockRule matches PostgreSQL's errors and warnings about what belongs in a transaction block.
	blockRule = regexp.MustCompile("\x00C(25P01|25001)\x00")
)

// excuse names a difference that is by design, and is empty for any other.
func (d *difference) excuse() string {
	want, got := d.want[0], d.got[0]
	switch {
	case got.own && want.code == got.code:
		return "the same error in the proxy's words"
	case got.own && slices.ContainsFunc(d.want, func(r reply) bool { return r.code == got.code }):
		return "the same error, before the request's earlier statements run"
	case got.own && want.code != "":
		return "another error in the same place"
	case got.own && d.sends(query, ";") && slices.ContainsFunc(d.want, func(r reply) bool { return r.code != "" }):
		return "another error, before the request's earlier statements run"
	case want.code == "1064" && got.code == "1064" && d.sends(query, ";"):
		return "a syntax error that quotes only its own statement"
	case want.code == "" && got.code == "" && strings.Contains(got.bytes, "def") && diagnosticColumn.MatchString(want.bytes):
		return "a diagnostic's column, where the proxy supplies the answer"
	case got.own && got.code == "26000" && d.sends(prepare, "EXECUTE"):
		return "EXECUTE of no statement fails at Bind"
	case got.own && statedLimit.MatchString(got.bytes):
		return "refused by a stated limit"
	case blockRule.MatchString(want.bytes) && d.sends(query, ";"):
		return "no implicit block around several statements"
	case d.interrupts(execute, syncUp, query) && d.sends(bind, "") && (strings.HasPrefix(want.bytes, "Z") || blockRule.MatchString(want.bytes)):
		return "a Query before a pipeline's Sync"
	case got.own && strings.Contains(got.bytes, "malformed packet") && d.sends(longData, "") && d.sends(execute, ""):
		return "an Execute with long data and no place for its values"
	case d.interrupts(longData, execute, fetch):
		return "long data sent while a cursor is open"
	case (d.sends(initDB, "") || d.sends(setOption, "")) && withoutWarnings(want) == withoutWarnings(got):
		return "a stale count of warnings in the reply to INIT_DB or SET_OPTION"
	}
	return ""
}

// interrupts reports whether a message of one kind comes between the two that open and close something.
func (d *difference) interrupts(opens, closes, by verb) (found bool) {
	open := false
	for _, m := range d.trial {
		found = found || open && m.verb == by
		open = m.verb == opens || open && m.verb != closes
	}
	return found
}

// withoutWarnings cuts the count out of MySQL's bare OK and EOF packets, which follow a sequence number.
func withoutWarnings(r reply) string {
	switch b := r.bytes; {
	case len(b) == 8 && b[1] == mysql.OK_HEADER:
		return b[:6]
	case len(b) == 6 && b[1] == mysql.EOF_HEADER:
		return b[:2] + b[4:]
	default:
		return b
	}
}

func (d *difference) sends(kind verb, text string) bool {
	return slices.ContainsFunc(d.trial, func(m message) bool { return m.verb == kind && strings.Contains(strings.ToUpper(m.text), text) })
}
