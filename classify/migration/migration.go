// Package migration reads the statements of a plan, and knows what migration tools send around them.
package migration

import (
	_ "embed"
	"iter"
	"slices"
	"strings"

	"writegate/classify"
	"writegate/classify/mysql"
)

//go:embed tables.txt
var tablesFile string

// insertOnly has each bookkeeping table, and whether it may only gain rows.
var insertOnly = func() map[string]bool {
	tables := map[string]bool{}
	for line := range strings.Lines(tablesFile) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0][0] != '#' {
			tables[fields[1]] = len(fields) > 2
		}
	}
	return tables
}()

func set(words string) map[string]bool {
	all := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		all[word] = true
	}
	return all
}

var (
	lockFunctions = set(`get_lock pg_advisory_lock pg_advisory_lock_shared pg_advisory_xact_lock pg_advisory_xact_lock_shared
		pg_try_advisory_lock pg_try_advisory_lock_shared pg_try_advisory_xact_lock pg_try_advisory_xact_lock_shared`)
	// mayOpen are the words that a parenthesis may follow, apart from a table's name. Any other may be a function.
	mayOpen = set(`values value in exists where and or not select from key unique default unnest now current_timestamp utc_timestamp
		count max varchar varying char character int integer bigint smallint tinyint datetime timestamp timestamptz`)
	// reachesOut are the words by which a statement on a bookkeeping table could affect something else.
	reachesOut = set(`references inherit inherits partition like of cascade rename drop owner connection union directory tablespace
		outfile dumpfile next`)
)

// Statement is one classified statement with its tokens.
type Statement struct {
	*classify.Statement
	Dialect classify.Dialect
	Mode    classify.Mode
	SQL     string
	Tokens  iter.Seq[classify.Token]
}

// Spelling gives the statement's tokens, in a form that is the same for two texts only if they mean the same.
// Plain comments, spacing and the case of keywords make no difference.
func (s Statement) Spelling() (spelling []string) {
	var previous classify.Token
	for token := range s.Tokens {
		text := s.SQL[token.Start:token.End]
		switch {
		case token.Kind == classify.Comment:
			continue
		// MySQL tells tables and databases apart by case. Those of Tables are added below.
		case token.Kind == classify.Word && (s.Dialect != classify.MySQL || len(s.Tables) > 0 || len(spelling) < 2):
			text = token.Word
		case token.Word == "(" && s.Dialect == classify.MySQL && mysql.SpaceMatters(previous.Word) &&
			(token.Start == previous.End || s.Mode&mysql.IgnoreSpace != 0):
			text = "call("
		}
		spelling, previous = append(spelling, text), token
	}
	for len(spelling) > 0 && spelling[len(spelling)-1] == ";" {
		spelling = spelling[:len(spelling)-1]
	}
	if s.Dialect == classify.MySQL {
		spelling = append(spelling, s.Tables...)
	}
	return spelling
}

// SameGrammar reports whether a spelling means the same in two modes. Some drivers turn IGNORE_SPACE on at
// login, and Spelling allows for it.
func SameGrammar(a, b classify.Mode) bool { return (a^b)&^mysql.IgnoreSpace == 0 }

// value stands for any literal or placeholder among a statement's words.
const value = "?"

// words gives the statement's names and symbols in lower case, without quotes. It gives none for a statement
// with an executable comment.
func (s Statement) words() (words []string) {
	for token := range s.Tokens {
		switch token.Kind {
		case classify.Comment:
		case classify.Word, classify.Name, classify.Symbol:
			if token.Word != ";" {
				words = append(words, strings.ToLower(unquoted(s.SQL[token.Start:token.End])))
			}
		case classify.String, classify.DollarString, classify.Number, classify.Placeholder:
			words = append(words, value)
		default:
			return nil
		}
	}
	return words
}

var unquoted = strings.NewReplacer(`"`, "", "`", "").Replace

// MovesNames reports whether the statement sets the search path or the database, which decide what a name means.
func (s Statement) MovesNames() bool {
	if s.Control == classify.Reset || s.Verb == "USE" {
		return true
	}
	words := s.words()
	sets := len(words) > 0 && (words[0] == "set" || words[0] == "reset")
	return sets && (slices.Contains(words, "search_path") || slices.Contains(words, "schema") || slices.Contains(words, "role") || slices.Contains(words, "authorization")) ||
		len(words) > 0 && words[0] == "select" && slices.Contains(words, "set_config") && strings.Contains(strings.ToLower(s.SQL), "search_path")
}

// MakesTemporary reports whether the statement may make a temporary table or view.
func (s Statement) MakesTemporary() bool {
	if s.Kind < classify.Schema || !classify.MentionsTemporary(s.SQL) {
		return false
	}
	// In DDL the word comes first. Further on it is a column's name.
	words := s.words()
	return s.Kind > classify.Schema || len(words) == 0 || words[0] != "create" && words[0] != "alter" ||
		slices.Contains(words, "pg_temp") || classify.MentionsTemporary(strings.Join(words[:min(len(words), 4)], " "))
}

// Housekeeping reports whether all that the statement does is to take an advisory lock, or to keep a migration
// tool's books. homes are the schemas, or the database, by which such a table may be qualified.
func (s Statement) Housekeeping(homes []string) bool {
	words := s.words()
	switch {
	// golang-migrate keeps its books in such a transaction. MySQL's reads then take locks, so it is an Edit there.
	case strings.Join(words, " ") == "set transaction isolation level serializable":
		return true
	case len(words) < 3 || s.Kind == classify.Admin || s.Control != classify.NoControl || s.StoredCode:
		return false
	case len(s.Tables) == 0:
		return takesLock(words) || s.makesSchema(words)
	case s.Kind == classify.Unknown || s.Is(classify.Undercounted|classify.Upload):
		return false
	}
	names := map[string]bool{}
	for _, table := range s.Tables {
		name := unquoted(table)
		if home, bare, qualified := strings.Cut(name, "."); qualified && slices.Contains(homes, home) {
			name = bare
		}
		only, known := insertOnly[name]
		if !known || only && (words[0] != "insert" || slices.Contains(words, "update")) {
			return false
		}
		names[name[strings.LastIndex(name, ".")+1:]] = true
	}
	for i, word := range words {
		calls := i+1 < len(words) && words[i+1] == "(" && isName(word) && !names[word]
		if reachesOut[word] || calls && (!mayOpen[word] || i > 0 && words[i-1] == ".") {
			return false
		}
	}
	return s.keepsBooks(words)
}

func isName(word string) bool { return strings.Trim(word, "(),=<>!+-*/:") != "" }

func (s Statement) keepsBooks(words []string) bool {
	switch s.Verb {
	case "INSERT", "UPDATE", "DELETE", "SELECT", "TRUNCATE", "TRUNCATE TABLE", "LOCK TABLE", "CREATE INDEX":
		return words[0] != "with"
	case "CREATE TABLE":
		engines := strings.Split(strings.Join(words, " "), " engine ")[1:]
		return words[1] == "table" && !slices.Contains(words, "select") &&
			!slices.ContainsFunc(engines, func(engine string) bool { return !strings.HasPrefix(strings.TrimPrefix(engine, "= "), "innodb") })
	case "ALTER TABLE":
		return slices.Contains(words, "add") && slices.Contains(words, "primary") && !slices.Contains(words, ",")
	}
	return false
}

// takesLock recognises SELECT of one locking function, whose arguments are values.
func takesLock(words []string) bool {
	if words[0] != "select" {
		return false
	}
	call := words[1:]
	if call[0] == "pg_catalog" && call[1] == "." {
		call = call[2:]
	}
	end := slices.Index(call, ")")
	if end < 2 || !lockFunctions[call[0]] || call[1] != "(" {
		return false
	}
	plain := []string{value, ",", "-", "::", "bigint", "int", "int8", "int4", "integer"}
	if slices.ContainsFunc(call[2:end], func(word string) bool { return !slices.Contains(plain, word) }) {
		return false
	}
	alias := call[end+1:]
	return len(alias) == 0 || len(alias) == 2 && alias[0] == "as"
}

// makesSchema recognises the making of a schema that a bookkeeping table lives in.
func (s Statement) makesSchema(words []string) bool {
	schema, ok := strings.CutPrefix(strings.Join(words, " "), "create schema if not exists ")
	for table := range insertOnly {
		if ok && s.Dialect == classify.Postgres && strings.HasPrefix(table, schema+".") {
			return true
		}
	}
	return false
}
