package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"writegate/classify"
	"writegate/internal/operator/control"
	"writegate/locks"
)

// Access says in a few words whether a connection can be written to.
func Access(connection control.Connection, now time.Time) Cell {
	var agents []string
	for _, grant := range connection.Grants {
		if grant.Kind == locks.AgentGrant {
			agents = append(agents, grant.Agent)
		}
	}
	if connection.Locked && len(agents) > 0 {
		return Cell{"locked, except for " + strings.Join(agents, ", "), Caution}
	}
	if connection.Locked {
		return Cell{"locked", Good}
	}
	text := "unlocked, " + string(connection.Mode)
	if connection.Until != nil {
		text += ", " + Span(connection.Until.Sub(now)) + " left"
	}
	return Cell{text, Caution}
}

// Connections lists locks, modes and deadlines, and then any problems.
func (t Terminal) Connections(connections []control.Connection, now time.Time) []string {
	rows := [][]Cell{Header("CONNECTION", "DIALECT", "LISTEN", "SESSIONS", "PENDING", "ACCESS")}
	var problems []string
	for _, c := range connections {
		rows = append(rows, []Cell{
			{c.Name, Strong}, {Text: string(c.Dialect)}, {Text: c.Listen},
			{Text: strconv.Itoa(c.Sessions)}, {Text: strconv.Itoa(c.Pending)}, Access(c, now),
		})
		problems = append(problems, t.Grants(c, now)...)
		if c.UpstreamProblem != "" {
			problems = append(problems, t.Hang("", Danger, c.Name+": "+c.UpstreamProblem)...)
		}
		if c.Problem != "" {
			problems = append(problems, t.Hang("", Danger, c.Name+": "+c.Problem)...)
		}
	}
	// The access is the point of the table, so it is never cut.
	return append(Terminal{Color: t.Color}.Table(rows), problems...)
}

// Sessions lists open sessions.
func (t Terminal) Sessions(sessions []control.Session, now time.Time) []string {
	rows := [][]Cell{Header("ID", "CONNECTION", "AGENT", "CLIENT", "BACKEND", "AGE", "STATE", "SQL")}
	if len(sessions) > 0 && sessions[0].Proxy != "" {
		rows[0] = slices.Insert(rows[0], 1, Header("PROXY")...)
	}
	for _, s := range sessions {
		state := Cell{Text: s.State + " for " + Span(now.Sub(s.Since))}
		if s.Uncommitted > 0 {
			state = Cell{state.Text + ", " + Count(s.Uncommitted, "uncommitted write"), Caution}
		}
		rows = append(rows, []Cell{
			{strconv.FormatUint(s.ID, 10), Strong}, {Text: s.Connection}, {Text: s.Agent}, {Text: s.Client},
			{Text: strconv.FormatUint(s.Backend, 10)}, {Text: Span(now.Sub(s.Started))}, state, {Text: s.SQL},
		})
		if sessions[0].Proxy != "" {
			rows[len(rows)-1] = slices.Insert(rows[len(rows)-1], 1, Cell{Text: s.Proxy})
		}
	}
	return t.Summaries(rows)
}

// Rule shows an always-allow rule, whole.
func (t Terminal) Rule(connection control.Connection, rule locks.Rule) []string {
	scope := fmt.Sprintf("%s  agent %s on %s, %s", rule.ID, rule.Agent, connection.Name, rule.Mode)
	if rule.Database != "" {
		scope += ", database " + rule.Database
	}
	if rule.SearchPath != "" {
		scope += ", search path " + rule.SearchPath
	}
	lines := append(t.Hang("", Strong, scope), t.SQL(connection.Dialect, rule.Statement)...)
	if terms := rule.Terms(); terms != "" {
		lines = append(lines, t.Hang("  ", Plain, terms)...)
	}
	return lines
}

// Verdict says what kind a text is and why, statement by statement.
func (t Terminal) Verdict(dialect classify.Dialect, verdict control.Verdict) []string {
	if verdict.Error != "" {
		why := verdict.Error
		if verdict.Position > 0 {
			why += fmt.Sprintf(" (at character %d)", verdict.Position)
		}
		return t.Hang(t.Paint(Danger, "refused in every mode")+": ", Plain, why)
	}
	if len(verdict.Statements) == 0 {
		return t.judgement(verdict.Kind, "is empty")
	}
	var lines []string
	if n := len(verdict.Statements); n > 1 {
		lines = []string{fmt.Sprintf("%s: the strictest of %d statements", t.Paint(KindTone(verdict.Kind), verdict.Kind.String()), n), ""}
	}
	for _, s := range verdict.Statements {
		lines = append(lines, t.judgement(s.Kind, s.Reason)...)
		if len(verdict.Statements) > 1 {
			lines = append(lines, t.SQL(dialect, s.SQL)...)
		}
		for _, table := range s.Tables {
			lines = append(lines, t.Field("Table", Plain, table)...)
		}
		if s.NoWhere {
			lines = append(lines, t.Field("Warning", Danger, "no WHERE mentions a column")...)
		}
	}
	return lines
}

func (t Terminal) judgement(kind classify.Kind, reason string) []string {
	if reason == "" {
		reason = "changes nothing"
	}
	return t.Hang(t.Paint(KindTone(kind), kind.String())+": ", Plain, "the statement "+reason)
}
