package gate

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"iter"

	"writegate/classify"
)

// fingerprint hashes a sequence of texts, so that no two sequences run together.
type fingerprint struct{ hash hash.Hash }

func (f fingerprint) add(texts ...string) {
	for _, text := range texts {
		fmt.Fprintf(f.hash, "%d:", len(text))
		_, _ = io.WriteString(f.hash, text)
	}
}

func (f fingerprint) addValues(values []*string) {
	fmt.Fprintf(f.hash, "%d values:", len(values))
	for _, value := range values {
		if value == nil {
			f.add("null")
		} else {
			f.add("value", *value)
		}
	}
}

func (f fingerprint) String() string { return hex.EncodeToString(f.hash.Sum(nil)) }

// newKey gives the request's approvals.Request.Key. It asks the database nothing. Passwords are left out,
// so that nobody can test a guess against the store.
func (a *admission) newKey() string {
	f, env := fingerprint{sha256.New()}, a.request.Env
	f.add(a.entry.Connection, a.entry.Agent, env.Database, env.Charset, fmt.Sprint(env.Mode, a.request.Charset))
	if masked, secret := a.maskedStatements(); secret {
		for _, statement := range masked {
			f.add("masked")
			a.addCode(f, statement.SQL)
			a.addCode(f, statement.Body)
			f.addValues(statement.Params)
		}
	} else {
		a.addStatements(f)
	}
	return f.String()
}

// addStatements adds the statements with their values, passwords included.
func (a *admission) addStatements(f fingerprint) {
	for i, s := range a.outline.steps {
		if i > 0 && s.sql == a.outline.steps[i-1].sql {
			f.add("again")
		} else {
			a.addCode(f, s.sql)
		}
		a.addCode(f, s.Body)
		f.add(fmt.Sprint(s.part.Types, i > 0 && s.part == a.outline.steps[i-1].part))
		f.addValues(s.part.Params)
	}
}

// addCode adds a text without its plain comments, its spacing and its last semicolon.
func (a *admission) addCode(f fingerprint, sql string) {
	end, semicolons := 0, 0
	for token := range a.session.tokens(sql, a.detachedEnv()) {
		switch {
		case token.Kind == classify.Comment:
			continue
		case token.Word == ";":
			semicolons++
			continue
		case token.Word == "(" && token.Start == end && a.entry.Dialect == classify.MySQL:
			f.add("") // count(x) is the built-in function, and count (x) a stored one
		}
		for ; semicolons > 0; semicolons-- {
			f.add(";")
		}
		f.add(sql[token.Start:token.End])
		end = token.End
	}
	f.add("", "")
}

// tokens cuts a text as the session's server would. Without a catalog, the whole text is one unreadable token.
func (s *Session) tokens(sql string, env classify.Env) iter.Seq[classify.Token] {
	if snapshot := s.snapshot(); snapshot != nil {
		return snapshot.Tokens(sql, env)
	}
	return func(yield func(classify.Token) bool) { yield(classify.Token{End: len(sql)}) }
}
