package gate

import (
	"slices"
	"unicode/utf8"

	"writegate/internal/activity"
	"writegate/internal/engine"
)

const (
	hiddenError = "(not recorded, because the statement holds a password)"
	// maxRefusedBytes bounds the record of a request that never ran and that nobody saw, since an
	// agent can send any number of them.
	maxRefusedBytes  = 64 << 10
	maxRefusedTables = 64
	maxQuotedBytes   = 2 << 10
)

// masked is the entry as the record and notifications may have it: with no passwords.
func (a *admission) masked() activity.Entry {
	entry := a.entry
	var secret bool
	entry.Statements, secret = a.maskedStatements()
	// An error may quote the text near it.
	if secret && slices.ContainsFunc(a.request.Parts, func(p engine.Part) bool { return p.Verdict.Fault != nil }) {
		entry.Error, entry.Reason, entry.KindReason = hiddenError, "", ""
	}
	return entry
}

// maskedStatements hides the passwords in the entry's statements, and reports whether there were any.
// A text with one is recorded whole, since masking moves its statements.
func (a *admission) maskedStatements() ([]activity.Statement, bool) {
	statements, o := a.entry.Statements, a.outline
	if !slices.ContainsFunc(o.steps, func(s step) bool { return s.part.Verdict.Masked != "" || s.Body != "" }) {
		return statements, false
	}
	var out []activity.Statement
	secret := false
	for i, s := range o.steps {
		statement := statements[i]
		hidden := s.part.Verdict.Masked != ""
		if hidden {
			if i > 0 && o.steps[i-1].part == s.part {
				continue
			}
			statement = activity.Statement{SQL: display(a.request, s.part.Verdict.Masked)}
		} else if statement.Body != "" {
			if verdict, _ := a.session.account.classify(a.session.server(), s.Body, a.detachedEnv()); verdict.Masked != "" {
				statement.Body, hidden = display(a.request, verdict.Masked), true
			}
		}
		if hidden {
			statement.Params, secret = slices.Repeat([]*string{new(activity.HiddenValue)}, len(s.part.Params)), true
		}
		out = append(out, statement)
	}
	return out, secret
}

// abridged cuts the record of a refused request short, and marks it if so.
func abridged(entry activity.Entry) activity.Entry {
	room, whole := maxRefusedBytes, true
	fit := func(text string) string {
		if len(text) > room {
			text, whole = cut(text, max(room, 0)), false
		}
		room -= len(text) + 8
		return text
	}
	kept := []activity.Statement{}
	for _, statement := range entry.Statements {
		if room <= 0 {
			whole = false
			break
		}
		statement.SQL, statement.Body, statement.Params = fit(statement.SQL), fit(statement.Body), slices.Clone(statement.Params)
		for i, value := range statement.Params {
			if room <= 0 {
				statement.Params, whole = statement.Params[:i], false
				break
			}
			if room -= 8; value != nil {
				statement.Params[i] = new(fit(*value))
			}
		}
		kept = append(kept, statement)
	}
	// These quote the request, in part.
	short := func(text string) string {
		whole = whole && len(text) <= maxQuotedBytes
		return cut(text, maxQuotedBytes)
	}
	entry.Error, entry.Reason, entry.KindReason = short(entry.Error), short(entry.Reason), short(entry.KindReason)
	if len(entry.Tables) > maxRefusedTables {
		entry.Tables, whole = entry.Tables[:maxRefusedTables], false
	}
	entry.Statements, entry.Truncated = kept, !whole
	return entry
}

// cut shortens text to at most n bytes and an ellipsis, without keeping the original alive.
func cut(text string, n int) string {
	if len(text) <= n {
		return text
	}
	for n > 0 && !utf8.RuneStart(text[n]) {
		n--
	}
	return text[:n] + "…"
}
