// Package postgres classifies PostgreSQL's SQL. A lexer splits a text and bounds each statement,
// PostgreSQL's own parser gives the tree, and a walk over all of it proves a read from lists of
// statements, nodes, functions and settings, and from a copy of the catalog.
package postgres

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"writegate/classify"
)

// maxRemembered bounds the outcomes that one text keeps for statements that repeat.
const maxRemembered = 1024

// Classify judges every statement of the text.
func (c *classifier) Classify(sql string, env classify.Env) (v *classify.Verdict) {
	defer func() {
		if cause := recover(); cause != nil {
			v = faulted(&classify.Fault{Cause: classify.TooComplex, Message: fmt.Sprintf("the classifier failed: %v", cause)})
		}
	}()
	v = (&text{classifier: c, env: env}).verdict(sql)
	if v.Kind != classify.Read && checkBytes(sql) == nil {
		if call := proxyCall(sql); call != nil {
			return call
		}
	}
	maskVerdict(v, sql)
	v.NoteSecrets(sql, classify.Postgres, secretLexer{})
	return v
}

func faulted(fault *classify.Fault) *classify.Verdict {
	w := walker{findings: findings{fault: fault}}
	w.settle()
	return &classify.Verdict{Kind: w.kind, Reason: w.reason, Fault: fault}
}

func maskVerdict(v *classify.Verdict, sql string) {
	m := masker{thorough: v.Kind >= classify.Unknown, broken: v.Fault != nil && v.Fault.Cause == classify.Syntax}
	if v.Masked = m.mask(sql); v.Masked == "" && m.bound {
		v.Masked = strings.Clone(sql)
	}
	v.Cacheable = v.Cacheable && v.Masked == "" && !m.thorough
	if m.broken && v.Masked != "" {
		// The parser quotes the token that it stopped at, which may be the password.
		fault := *v.Fault
		fault.Message, _, _ = strings.Cut(fault.Message, " at or near ")
		if v.Fault = &fault; !v.Unparsed {
			v.Reason = faulted(v.Fault).Reason
		}
	}
}

// text is the state that the statements of one text share.
type text struct {
	*classifier
	env classify.Env
	// planOnly and isBody are set for the body of a prepared statement.
	planOnly, isBody bool
	// declared holds the bodies that the text itself has prepared, and bodies those already judged.
	declared map[string]string
	bodies   map[bodyKey]body
	byKey    map[string]outcome
	// holds are the types that a body's values may have.
	holds []uint32
}

func (t *text) verdict(sql string) *classify.Verdict {
	if fault := checkBytes(sql); fault != nil {
		return faulted(fault)
	}
	v := &classify.Verdict{Reason: "is empty"}
	var unparsed *classify.Fault
	s := t.split(sql, 0, false)
	for {
		p, fault := s.nextPiece()
		if len(v.Statements) == maxStatements && p != nil {
			fault = errTooMany
		}
		if fault != nil {
			return faulted(cmp.Or(unparsed, fault))
		}
		if p == nil {
			break
		}
		o := t.recall(p, len(v.Statements) > 0)
		if o.fault != nil && o.fault.Cause == classify.Syntax && t.mayKnowMore() {
			unparsed = cmp.Or(unparsed, o.fault)
			o = t.guess(p)
		}
		if o.fault != nil && o.Verb == "" {
			return faulted(cmp.Or(unparsed, o.fault))
		}
		t.add(v, p, o)
	}
	if unparsed != nil {
		return unparsedVerdict(v, unparsed, len(sql))
	}
	return v
}

func (t *text) add(v *classify.Verdict, p *piece, o outcome) {
	o.Start, o.End = p.start, p.end
	first := len(v.Statements) == 0
	if first || o.Kind > v.Kind {
		v.Kind, v.Reason = o.Kind, o.Reason
	}
	v.Statements = append(v.Statements, o.Statement)
	v.Fault = cmp.Or(v.Fault, o.fault)
	v.Missing, t.holds = v.Missing || o.missing, o.holds
	// The grammar checks some numbers of DDL, and the precision of float(p).
	v.Cacheable = first && !o.usesValues && !p.copied && o.Kind <= classify.Edit && !strings.Contains(string(p.key), "float (")
	switch {
	case o.Control == classify.Prepare:
		if t.declared == nil {
			t.declared = map[string]string{}
		}
		t.declared[o.Name] = o.Body
		delete(t.bodies, bodyKey{o.Name, false})
		delete(t.bodies, bodyKey{o.Name, true})
	case o.Verb != "CREATE FUNCTION" && o.Verb != "CREATE PROCEDURE":
		v.Params = max(v.Params, p.params)
	}
}

func checkBytes(sql string) *classify.Fault {
	if i := strings.IndexByte(sql, 0); i >= 0 {
		return syntaxFault(sql, i, "the text holds a NUL byte")
	}
	if utf8.ValidString(sql) {
		return nil
	}
	offset := 0
	for {
		r, size := utf8.DecodeRuneInString(sql[offset:])
		if r == utf8.RuneError && size == 1 {
			return syntaxFault(sql, offset, fmt.Sprintf("invalid byte sequence for encoding \"UTF8\": 0x%02x", sql[offset]))
		}
		offset += size
	}
}

// recall judges a statement, or finds that one with other values already was.
func (t *text) recall(p *piece, remember bool) outcome {
	if o, ok := t.byKey[string(p.key)]; ok {
		return o
	}
	o := t.judge(p)
	if remember && !o.usesValues && o.fault == nil && len(t.byKey) < maxRemembered && len(p.key) <= maxItemKey {
		if t.byKey == nil {
			t.byKey = map[string]outcome{}
		}
		t.byKey[string(p.key)] = o
	}
	return o
}

// judge gives an outcome with no verb if the statement has no tree.
func (t *text) judge(p *piece) outcome {
	tree, fault := p.parse()
	if fault != nil {
		return outcome{fault: fault}
	}
	j := judgement{walker: walker{classifier: t.classifier, planOnly: t.planOnly, cleared: t.env.Cleared}, text: t, source: p.sql[p.start:p.end]}
	j.containers, j.bound = p.containers, p.params > 0
	for _, oid := range t.env.ParamTypes {
		j.useTypes(oid)
		j.missing = j.missing || t.typeByID[oid] == nil
	}
	j.judge(tree)
	if !j.usesValues || !p.abridged || j.Control == classify.Prepare {
		return j.outcome()
	}
	s := t.split(p.sql, p.start, true)
	if p, fault = s.nextPiece(); fault != nil {
		return outcome{fault: fault}
	}
	return t.judge(p)
}
