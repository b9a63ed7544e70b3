package impact

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"writegate/classify"
)

const (
	maxVariables     = 50
	maxVariableRunes = 1000
)

// Variables gives a sentence for each of MySQL's user variables that the request's writes name, with
// its value. Such a value is as much a part of the write as a bound one.
func Variables(ctx context.Context, job Job) (sentences []string) {
	if job.Dialect != classify.MySQL {
		return nil
	}
	job.Timeout = max(job.Timeout, graceTime)
	p := newPreview(ctx, job)
	defer p.close()
	names := p.variables()
	for _, name := range names[:min(len(names), maxVariables)] {
		// In hex, no character set of the session's can blur it.
		rows, err := p.lookup("SELECT HEX(QUOTE(LEFT(%s, %d))), CHAR_LENGTH(%[1]s) > %[2]d LIMIT 1", name, maxVariableRunes)
		var value []byte
		if len(rows) == 1 {
			value, err = hex.DecodeString(rows[0][0])
		}
		switch {
		case err != nil || len(rows) != 1:
			sentences = append(sentences, fmt.Sprintf("It uses %s, whose value could not be read.", name))
		case rows[0][1] == "1":
			sentences = append(sentences, fmt.Sprintf("Before the request runs, %s starts with %s.", name, value))
		default:
			sentences = append(sentences, fmt.Sprintf("Before the request runs, %s is %s.", name, value))
		}
	}
	if len(names) > maxVariables {
		sentences = append(sentences, "It uses more variables than are shown.")
	}
	return sentences
}

// variables lists up to one more than are shown. An admin statement's may hold a password.
func (p *preview) variables() (names []string) {
	for i, statement := range p.statements() {
		part := &p.Request.Parts[p.part]
		sql := part.Verdict.Text(part.SQL, i)
		if statement.Kind == classify.Read || statement.Kind == classify.Admin ||
			!strings.Contains(sql, "@") && !strings.Contains(statement.Body, "@") {
			continue
		}
		for t := range p.dialect.tokens(p.decode(sql + "\n" + statement.Body)) {
			if t.kind != variable || strings.HasPrefix(t.text, "@@") || slices.Contains(names, t.text) {
				continue
			}
			if names = append(names, t.text); len(names) > maxVariables {
				return names
			}
		}
	}
	return names
}
