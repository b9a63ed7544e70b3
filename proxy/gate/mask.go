package gate

import (
	"slices"
	"strings"
	"unicode/utf8"

	"writegate/classify"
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

// masked is the entry as the record and notifications may have it: with no secrets.
func (a *admission) masked() activity.Entry {
	entry := a.entry
	var secret bool
	entry.Statements, secret = a.maskedStatements()
	// An error may quote the text near it.
	faulty := slices.ContainsFunc(a.request.Parts, func(p engine.Part) bool { return p.Verdict.Fault != nil })
	if secret && faulty && a.outline.mayQuoteSecret(entry.Error+entry.Reason) {
		entry.Error, entry.Reason, entry.KindReason = hiddenError, "", ""
	}
	return entry
}

// maskedStatements hides the secrets in the entry's statements, and reports whether there were any.
// A text with an account's password is recorded whole, since masking it moves its statements.
func (a *admission) maskedStatements() ([]activity.Statement, bool) {
	statements, o := a.entry.Statements, a.outline
	if !o.any(func(s *step) bool {
		return s.part.Verdict.Masked != "" || s.part.Verdict.Secrets != nil || s.Body != ""
	}) {
		return statements, false
	}
	var out []activity.Statement
	var masking classify.Masking
	secret := false
	for i, s := range o.steps {
		statement, verdict := statements[i], s.part.Verdict
		hidden := verdict.Masked != ""
		if hidden {
			if i > 0 && o.steps[i-1].part == s.part {
				continue
			}
			statement = activity.Statement{SQL: display(a.request, verdict.Masked)}
		} else {
			if i == 0 || s.sql != o.steps[i-1].sql || verdict != o.steps[i-1].part.Verdict {
				masking = verdict.Secrets.Mask(s.sql)
			}
			if masking.Found() {
				statement.SQL, secret = strings.TrimSpace(display(a.request, masking.SQL)), true
				statement.Params = withHidden(statement.Params, masking, new(activity.HiddenValue))
				statement.Impact = s.recordable(statement.Impact)
			}
		}
		if statement.Body != "" {
			body, _ := a.session.account.classify(a.session.server(), s.Body, a.detachedEnv())
			if body.Masked != "" {
				statement.Body, hidden = display(a.request, body.Masked), true
			} else if inBody := body.Secrets.Mask(s.Body); inBody.Found() {
				statement.Body, secret = display(a.request, inBody.SQL), true
			}
		}
		if hidden {
			statement.Params, secret = slices.Repeat([]*string{new(activity.HiddenValue)}, len(s.part.Params)), true
		}
		out = append(out, statement)
	}
	return out, secret
}

// withHidden gives a copy of the bound values with the secret ones replaced.
func withHidden[Value any](params []Value, masking classify.Masking, hidden Value) []Value {
	params = slices.Clone(params)
	for i := range params {
		if masking.Params[i] {
			params[i] = hidden
		}
	}
	return params
}

// mayQuoteSecret reports whether a message about the request may give away one of its secrets.
func (o *outline) mayQuoteSecret(message string) bool {
	return len(o.steps) == 0 || o.any(func(s *step) bool { return s.mayQuoteSecret(message) })
}

func (s *step) mayQuoteSecret(message string) bool {
	if s.part.Verdict.Masked != "" || s.Body != "" {
		return true
	}
	masking := s.part.Verdict.Secrets.Mask(s.sql)
	for i, value := range s.part.Params {
		if masking.Params[i] && value != nil {
			masking.Values = append(masking.Values, *value)
		}
	}
	return classify.Quotes(message, masking.Values)
}

// recordable gives a statement's impact without a note that quotes a secret, as a server's error may.
func (s *step) recordable(found *activity.Impact) *activity.Impact {
	if found == nil || found.Note == "" || s.part.Verdict.Secrets == nil || !s.mayQuoteSecret(found.Note) {
		return found
	}
	kept := *found
	kept.Note = hiddenError
	return &kept
}

// maskedRead gives a read as the record may have it. Most reads cost it one comparison.
func maskedRead(read *engine.Read) *engine.Read {
	if read.Verdict == nil || read.Verdict.Secrets == nil {
		return read
	}
	masking := read.Verdict.Secrets.Mask(string(read.SQL))
	if !masking.Found() {
		return read
	}
	masked := *read
	masked.SQL, masked.Params = []byte(masking.SQL), withHidden(read.Params, masking, []byte(activity.HiddenValue))
	// The rows may be the secret itself, or what it decrypts.
	masked.Output = nil
	for i, value := range read.Params {
		if masking.Params[i] {
			masking.Values = append(masking.Values, string(value))
		}
	}
	if classify.Quotes(read.Error, masking.Values) {
		masked.Error = hiddenError
	}
	return &masked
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
