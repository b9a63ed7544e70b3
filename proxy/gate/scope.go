package gate

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"slices"
	"strings"
	"sync"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/impact"
)

// A session that has set more names than this, or a longer one, cannot be compared with another.
const (
	maxSetNames     = 100
	maxSetNameBytes = 256
)

// sessionWords read something that only the statement's own session has.
var sessionWords = []string{
	"CURRVAL", "LASTVAL", "PG_BACKEND_PID", "PG_TEMP", "LAST_INSERT_ID", "FOUND_ROWS", "ROW_COUNT", "CONNECTION_ID",
}

// sessionState is what the gate knows of a session that its database cannot be asked to list.
type sessionState struct {
	mu sync.Mutex
	// names are the application settings or user variables that the session may have set, in order.
	names    []string
	overflow bool
	// history is a digest of the permitted requests that may have left something else in the session.
	history string
}

func (state *sessionState) addName(name string) {
	name = strings.ToLower(name)
	state.mu.Lock()
	defer state.mu.Unlock()
	at, known := slices.BinarySearch(state.names, name)
	switch {
	case known:
	case len(state.names) == maxSetNames || len(name) > maxSetNameBytes:
		state.overflow = true
	default:
		state.names = slices.Insert(state.names, at, strings.Clone(name))
	}
}

// noteRead follows MySQL's user variables, which a read can set and a trigger can use.
func (s *Session) noteRead(read *engine.Read) {
	if s.connection.Upstream.Dialect != classify.MySQL || bytes.IndexByte(read.SQL, '@') < 0 {
		return
	}
	sets := read.Verdict != nil && slices.ContainsFunc(read.Verdict.Statements, func(s classify.Statement) bool { return s.Verb == "SET" })
	if sets || bytes.Contains(read.SQL, []byte(":=")) || bytes.Contains(read.SQL, []byte(" @")) {
		s.noteNames(string(read.SQL), classify.Env{})
	}
}

// noteNames notes each user variable in a text, or on PostgreSQL each name with a dot. One too many does no harm.
func (s *Session) noteNames(sql string, env classify.Env) {
	postgres := s.connection.Upstream.Dialect == classify.Postgres
	before, name := "", ""
	for token := range s.tokens(sql, env) {
		text := sql[token.Start:token.End]
		switch {
		case token.Kind == classify.Variable && len(text) > 1 && !strings.HasPrefix(text, "@@"):
			s.state.addName(text)
		case !postgres || !token.IsCode():
			continue
		case before == "." || token.Word == ".":
			name += strings.Trim(text, `"`)
		default:
			name = strings.Trim(text, `"'`)
		}
		if token.Word != "." && strings.Contains(name, ".") && len(name) <= maxSetNameBytes {
			s.state.addName(name)
		}
		before = token.Word
	}
}

// notePermitted remembers a request that may leave a role, a setting or anything else in its session.
func (a *admission) notePermitted() {
	s := a.session
	for _, step := range a.outline.steps {
		if step.Is(classify.Settings) || a.entry.Dialect == classify.MySQL && strings.Contains(step.sql, "@") {
			s.noteNames(step.sql, a.detachedEnv())
		}
	}
	if a.outline.any(func(s *step) bool { return s.HoldsState() }) {
		s.state.mu.Lock()
		defer s.state.mu.Unlock()
		f := fingerprint{sha256.New()}
		f.add(s.state.history, a.newKey())
		s.state.history = f.String()
	}
}

// switches gives a card's warnings of what earlier permitted requests have left in its session.
func (a *admission) switches() (warnings []string) {
	state := &a.session.state
	state.mu.Lock()
	untouched := state.history == ""
	state.mu.Unlock()
	if untouched {
		return nil
	}
	ctx, done := context.WithTimeout(a.ctx, scopeTime)
	defer done()
	for _, sentence := range impact.Switches(ctx, a.entry.Dialect, a.request.Database) {
		warnings = append(warnings, activity.ValidText(sentence))
	}
	return warnings
}

// dependsOnSession reports whether the request's meaning rests on something that no other call could share.
func (a *admission) dependsOnSession() bool {
	if a.session.tx.size() > 0 || a.session.temporary {
		return true
	}
	for i, s := range a.outline.steps {
		if i > 0 && s.sql == a.outline.steps[i-1].sql {
			continue
		}
		sql, before := s.sql+"\n"+s.Body, classify.Token{}
		for token := range a.session.tokens(sql, a.detachedEnv()) {
			word := token.Word
			if token.Kind == classify.Name {
				word = strings.ToUpper(strings.Trim(sql[token.Start:token.End], "\"`"))
			}
			// The host of an account, as in ann@localhost, touches its user.
			variable := token.Kind == classify.Variable && (s.Kind != classify.Admin || token.Start > before.End || before.Kind == classify.Symbol)
			if variable || slices.Contains(sessionWords, word) ||
				before.Word == "CURRENT" && word == "OF" || before.Word == "PREVIOUS" && word == "VALUE" {
				return true
			}
			if token.IsCode() {
				before = token
			}
		}
	}
	return false
}

// scopeDigest gives the request's approvals.Request.Scope, asking the database once. It is empty for a
// request that depends on its session, or whose session could not be asked.
func (a *admission) scopeDigest() string {
	if a.digest == nil {
		a.digest = new(a.newScopeDigest())
	}
	return *a.digest
}

func (a *admission) newScopeDigest() string {
	s := a.session
	if a.dependsOnSession() || !a.learnScope() {
		return ""
	}
	s.state.mu.Lock()
	names, overflow, history := slices.Clone(s.state.names), s.state.overflow, s.state.history
	s.state.mu.Unlock()
	if overflow {
		return ""
	}
	if a.entry.Dialect == classify.Postgres {
		for _, name := range s.connection.Vouched().Settings {
			names = append(names, strings.ToLower(name))
		}
		slices.Sort(names)
		names = slices.Compact(names)
	}
	ctx, done := context.WithTimeout(a.ctx, scopeTime)
	defer done()
	settings, err := impact.Settings(ctx, a.entry.Dialect, a.request.Database, names)
	if err != nil {
		s.log().Debug("a card cannot be joined, because its session's settings could not be read", "error", err)
		return ""
	}

	f := fingerprint{sha256.New()}
	// A password must match too. It goes in under a key that only this process has, so the store cannot confirm a guess.
	if _, secret := a.maskedStatements(); secret {
		f.hash = hmac.New(sha256.New, s.gate().passwordKey())
		a.addStatements(f)
	}
	f.add(a.entry.Database, a.entry.SearchPath, history)
	f.add(names...)
	for _, row := range settings {
		f.addValues(row)
	}
	// The catalog may have changed what the same text can do.
	for _, step := range a.outline.steps {
		f.add(step.needs.String())
	}
	return f.String()
}
