package proxy

import (
	"errors"
	"fmt"
	"slices"

	"writegate/classify"
	"writegate/internal/engine"
)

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

// edited gives the request with an operator's text in place of the agent's, classified afresh.
func (a *admission) edited(sql string) (*engine.Request, *plan, error) {
	original := editable(a.request)
	if original == nil {
		return nil, nil, errors.New("this request cannot be edited, because it is a batch of different statements or not SQL; reject it with a reason")
	}
	if len(sql) > engine.MaxRequestBytes {
		return nil, nil, errors.New(engine.ErrTooLarge.Text)
	}
	if a.request.Charset != nil {
		var err error
		if sql, err = a.request.Charset.NewEncoder().String(sql); err != nil {
			return nil, nil, errors.New("the edit has a character that the client's character set lacks")
		}
	}
	verdict, _ := a.connection.classify(a.reachedServer(), sql, a.detachedEnv())
	verdict = withLingering(verdict, a.tx.lingers())
	if err := checkEdit(original, verdict); err != nil {
		return nil, nil, err
	}

	request := *a.request
	request.Parts = slices.Clone(request.Parts)
	for i := range request.Parts {
		if part := &request.Parts[i]; part.SQL == original.SQL {
			part.SQL, part.Verdict, part.Edited = sql, verdict, true
		}
	}
	p := a.newPlan(&request)
	if p.readOnly {
		return nil, nil, errors.New("the edit would write in a read-only transaction")
	}
	return &request, p, nil
}

// checkEdit makes sure that the client, which expects its own statement, can follow the edit.
func checkEdit(original *engine.Part, edit *classify.Verdict) error {
	switch {
	case edit.Fault != nil && (!edit.Unparsed || !original.Verdict.Unparsed):
		return fmt.Errorf("the edit cannot run: %s", edit.Fault.Message)
	case len(edit.Statements) == 0:
		return errors.New("the edit has no statement; reject the request instead")
	case edit.Params != original.Verdict.Params:
		return fmt.Errorf("the edit must take the same parameters: it has %d, and the original %d", edit.Params, original.Verdict.Params)
	case original.Prepared && (len(edit.Statements) > 1 || edit.Statements[0].Control != classify.NoControl):
		return errors.New("the edit of a prepared statement must be one ordinary statement")
	case uploads(edit) != uploads(original.Verdict):
		return errors.New("the edit must take rows from the client exactly as the original does")
	default:
		return nil
	}
}

func uploads(verdict *classify.Verdict) (n int) {
	for i := range verdict.Statements {
		if verdict.Statements[i].Is(classify.Upload) {
			n++
		}
	}
	return n
}
