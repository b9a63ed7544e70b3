package gate

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/text/encoding/ianaindex"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/engine"
)

var errEditReadOnly = errors.New("the edit would write in a read-only transaction")

// editable gives the part whose text an edit replaces, wherever the request has it. A request
// whose writes have several texts has none.
func editable(request *engine.Request) (found *engine.Part) {
	for i := range request.Parts {
		part := &request.Parts[i]
		switch {
		case part.Verdict.Kind == classify.Read && len(request.Parts) > 1:
		case part.Fixed, found != nil && found.SQL != part.SQL:
			return nil
		case found == nil:
			found = part
		}
	}
	return found
}

// editTerms says what an edit of a part must keep to. It gives nil if the client's encoding has no name to go by.
func (a *admission) editTerms(part *engine.Part) *approvals.EditTerms {
	request := a.request
	terms := &approvals.EditTerms{
		Database: request.Env.Database, Charset: request.Env.Charset, Mode: request.Env.Mode, Uncommitted: a.session.tx.definedCode(),
		ReadOnly: len(request.Parts) == 1 && request.Transaction == engine.ReadOnlyTransaction,
		Params:   part.Verdict.Params, Uploads: uploads(part.Verdict), Prepared: part.Prepared, Unparsed: part.Verdict.Unparsed,
	}
	if request.Charset != nil {
		var err error
		if terms.Encoding, err = ianaindex.IANA.Name(request.Charset); err != nil {
			return nil
		}
	}
	return terms
}

// readEdit gives an operator's text in the client's encoding, judged by one server's catalog. It makes sure
// that the client, which expects its own statement, can follow the edit.
func (a *account) readEdit(server, sql string, terms *approvals.EditTerms) (part engine.Part, err error) {
	switch {
	case terms == nil:
		return part, errors.New("this request cannot be edited, because it is a batch of different statements or not SQL; reject it with a reason")
	case len(sql) > engine.MaxRequestBytes:
		return part, errors.New(engine.ErrTooLarge.Text)
	case terms.Encoding != "":
		encoding, err := ianaindex.IANA.Encoding(terms.Encoding)
		if err != nil {
			return part, err
		}
		if sql, err = encoding.NewEncoder().String(sql); err != nil {
			return part, errors.New("the edit has a character that the client's character set lacks")
		}
	}
	edit, _ := a.classify(server, sql, classify.Env{Database: terms.Database, Charset: terms.Charset, Mode: terms.Mode})
	edit = withUncommittedCode(edit, terms.Uncommitted)
	switch {
	case edit.Fault != nil && (!edit.Unparsed || !terms.Unparsed):
		err = fmt.Errorf("the edit cannot run: %s", edit.Fault.Message)
	case len(edit.Statements) == 0:
		err = errors.New("the edit has no statement; reject the request instead")
	case edit.Params != terms.Params:
		err = fmt.Errorf("the edit must take the same parameters: it has %d, and the original %d", edit.Params, terms.Params)
	case terms.Prepared && (len(edit.Statements) > 1 || edit.Statements[0].Control != classify.NoControl):
		err = errors.New("the edit of a prepared statement must be one ordinary statement")
	case slices.ContainsFunc(edit.Statements, func(s classify.Statement) bool { return len(s.BoundSettings) > 0 }):
		err = errors.New("the edit must give set_config() the setting's name as a literal")
	case uploads(edit) != terms.Uploads:
		err = errors.New("the edit must take rows from the client exactly as the original does")
	}
	return engine.Part{SQL: sql, Verdict: edit}, err
}

// withEdit gives the request as it would be with an operator's text in place of the agent's.
func (a *admission) withEdit(sql string, terms *approvals.EditTerms) (*engine.Request, *outline, error) {
	edit, err := a.session.account.readEdit(a.session.server(), sql, terms)
	if err != nil {
		return nil, nil, err
	}
	replaced, request := editable(a.request), *a.request
	if replaced == nil {
		return nil, nil, errors.New("the request was sent again in a way that cannot be edited")
	}
	request.Parts = slices.Clone(request.Parts)
	for i := range request.Parts {
		if part := &request.Parts[i]; part.SQL == replaced.SQL {
			part.SQL, part.Verdict, part.Edited = edit.SQL, edit.Verdict, true
		}
	}
	edited := a.newOutline(&request)
	if edited.readOnly {
		return nil, nil, errEditReadOnly
	}
	return &request, edited, nil
}

// applyEdit puts an operator's text in place of the agent's.
func (a *admission) applyEdit(sql string, terms *approvals.EditTerms) error {
	request, edited, err := a.withEdit(sql, terms)
	if err != nil {
		return err
	}
	a.entry.Original, a.entry.Warnings = a.masked().Statements, a.editedWarnings(a.entry.Warnings, request, edited)
	a.request.Parts, a.outline = request.Parts, edited
	describe(&a.entry, a.request, edited)
	noteEffects(&a.entry, a.request, edited)
	return nil
}

func uploads(verdict *classify.Verdict) (n int) {
	for i := range verdict.Statements {
		if verdict.Statements[i].Is(classify.Upload) {
			n++
		}
	}
	return n
}
