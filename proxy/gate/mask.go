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
	if !slices.ContainsFunc(o.steps, func(s step) bool { return s.part.Verdict.Masked != "" || s.Body != "" || s.mayHoldSecret() }) {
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
			if i == 0 || s.sql != o.steps[i-1].sql || verdict != o.steps[i-1].part.Verdict || len(s.part.Params) > 0 {
				masking = s.masking()
			}
			if masking.Found() {
				statement.SQL = strings.TrimSpace(display(a.request, masking.SQL))
				statement.Params = withHidden(statement.Params, masking, new(activity.HiddenValue))
			}
			var inDocuments []string
			statement.Params, inDocuments = maskDocuments(statement.Params)
			if masking.Found() || inDocuments != nil {
				statement.Impact, secret = s.recordable(statement.Impact), true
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

func (s *step) masking() classify.Masking {
	return s.part.Verdict.Secrets.MaskBound(s.sql, func(i int) (string, bool) {
		if i >= len(s.part.Params) || s.part.Params[i] == nil {
			return "", false
		}
		return *s.part.Params[i], true
	})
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

// maskDocuments hides the secrets inside bound JSON values, and gives those too. It changes only a copy.
func maskDocuments(params []*string) (_ []*string, secrets []string) {
	for i, value := range params {
		if value == nil {
			continue
		}
		if document := classify.MaskJSON(*value); document.Found() {
			if secrets == nil {
				params = slices.Clone(params)
			}
			params[i], secrets = &document.SQL, append(secrets, document.Values...)
		}
	}
	return params, secrets
}

// mayHoldSecret reports whether a statement's text or values may have a secret other than an account's password.
func (s *step) mayHoldSecret() bool {
	_, secrets := maskDocuments(s.part.Params)
	return s.part.Verdict.Secrets != nil || secrets != nil
}

// mayQuoteSecret reports whether a message about the request may give away one of its secrets.
func (o *outline) mayQuoteSecret(message string) bool {
	return len(o.steps) == 0 || slices.ContainsFunc(o.steps, func(s step) bool { return s.mayQuoteSecret(message) })
}

func (s *step) mayQuoteSecret(message string) bool {
	if s.part.Verdict.Masked != "" || s.Body != "" {
		return true
	}
	masking := s.masking()
	for i, value := range s.part.Params {
		if masking.Params[i] && value != nil {
			masking.Values = append(masking.Values, *value)
		}
	}
	_, inDocuments := maskDocuments(s.part.Params)
	return classify.Quotes(message, append(masking.Values, inDocuments...))
}

// recordable gives a statement's impact without a note that quotes a secret, as a server's error may.
func (s *step) recordable(found *activity.Impact) *activity.Impact {
	if found == nil || found.Note == "" || !s.mayHoldSecret() || !s.mayQuoteSecret(found.Note) {
		return found
	}
	kept := *found
	kept.Note = hiddenError
	return &kept
}

// maskedRead gives a read as the record may have it. Most reads cost it a look at each value's first byte.
func maskedRead(read *engine.Read) *engine.Read {
	var masking classify.Masking
	if read.Verdict != nil && read.Verdict.Secrets != nil {
		masking = read.Verdict.Secrets.MaskBound(string(read.SQL), func(i int) (string, bool) {
			if i >= len(read.Params) {
				return "", false
			}
			return string(read.Params[i]), true
		})
	}
	if !masking.Found() && !slices.ContainsFunc(read.Params, func(value []byte) bool { return classify.MaskJSON(value).Found() }) {
		return read
	}
	masked := *read
	if masking.Found() {
		masked.SQL = []byte(masking.SQL)
	}
	masked.Params = withHidden(read.Params, masking, []byte(activity.HiddenValue))
	// The rows may be the secret itself, or what it decrypts.
	masked.Output = nil
	for i, value := range read.Params {
		if masking.Params[i] {
			masking.Values = append(masking.Values, string(value))
		} else if document := classify.MaskJSON(value); document.Found() {
			masked.Params[i], masking.Values = []byte(document.SQL), append(masking.Values, document.Values...)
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
