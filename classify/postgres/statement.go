package postgres

import (
	"strconv"
	"strings"

	"writegate/classify"
)

// Table lock modes, as the parser numbers them.
const (
	accessShareLock  = 1
	rowExclusiveLock = 3
)

// judgement is the walk of one top-level statement.
type judgement struct {
	walker
	classify.Statement
	text *text
	// source is the statement as it was written.
	source string
}

var plainVerbs = map[string]string{
	"FetchStmt": "FETCH", "ClosePortalStmt": "CLOSE", "ListenStmt": "LISTEN", "UnlistenStmt": "UNLISTEN",
}

func (j *judgement) judge(n *node) {
	switch n.kind {
	case "SelectStmt", "InsertStmt", "UpdateStmt", "DeleteStmt", "MergeStmt":
		j.Verb = strings.ToUpper(strings.TrimSuffix(n.kind, "Stmt"))
		j.bindable = true
		j.query(n)
		if j.writes > 0 {
			j.traits |= classify.Measured
		}
		if n.kind == "SelectStmt" {
			j.loneCall(n)
			j.showsGuard(n)
		} else if j.writes == 1 {
			j.traits |= classify.Counted
		}
	case "FetchStmt", "ClosePortalStmt", "ListenStmt", "UnlistenStmt":
		if j.Verb = plainVerbs[n.kind]; n.has("ismove") {
			j.Verb = "MOVE"
		}
		// The cursor's query may call set_config().
		if n.kind == "FetchStmt" {
			j.traits |= classify.Settings
		}
	case "ConstraintsSetStmt":
		// The checks that it brings forward lock rows, as they would at COMMIT, so it cannot be fenced.
		j.Verb, j.Control = "SET CONSTRAINTS", classify.SetTransaction
	case "TransactionStmt":
		j.transaction(n)
	case "VariableSetStmt":
		j.set(n)
	case "VariableShowStmt":
		j.show(n)
	case "DiscardStmt":
		j.discard(n)
	case "DeclareCursorStmt":
		j.declare(n)
	case "ExplainStmt":
		j.explain(n)
	case "CopyStmt":
		j.copy(n)
	case "LockStmt":
		j.lock(n)
	case "PrepareStmt":
		j.prepare(n)
	case "ExecuteStmt":
		j.Verb = "EXECUTE"
		j.execute(n)
	case "DeallocateStmt":
		j.Verb, j.Control, j.Name = "DEALLOCATE", classify.Deallocate, strings.Clone(n.str("name"))
	default:
		j.otherCommand(n)
		j.noteReshaped(n)
	}
}

func (j *judgement) otherCommand(n *node) {
	j.Verb = commandVerb(n)
	if isStandalone(n) {
		j.traits |= classify.Standalone
	}
	if namesCode(n) || j.replacesCode(n) {
		j.traits |= classify.DefinesUncommittedCode
	}
	if query := n.get("query"); n.is("CreateTableAsStmt") && query.is("ExecuteStmt") {
		j.walk(n.get("into"))
		j.execute(query)
		j.traits &^= classify.Counted
		return
	}
	j.query(n)
}

func (j *judgement) explain(n *node) {
	j.planOnly = true
	for _, option := range n.list("options") {
		if option.str("defname") == "analyze" {
			value := ""
			if option.has("arg") {
				value, _ = j.constant(option.get("arg"))
			}
			value = lower(value)
			j.planOnly = value == "false" || value == "off" || value == "0"
		}
	}
	j.judge(n.get("query"))
	j.Verb, j.Shows = "EXPLAIN", nil
	j.traits &^= classify.Counted | classify.Unfenced | classify.Standalone | classify.DefinesUncommittedCode
	if j.Control != classify.Execute {
		j.Control, j.Target, j.TargetParam = classify.NoControl, 0, 0
	}
}

func (j *judgement) copy(n *node) {
	j.Verb, j.evaluates = "COPY", true
	if n.has("filename") || n.has("is_program") {
		j.raise(classify.Admin, "uses one of the server's files or runs a program")
	}
	if n.has("is_from") {
		j.write(n)
		j.traits |= classify.Counted | classify.AddsOnly
		if !n.has("filename") {
			j.traits |= classify.Upload
		}
	} else {
		j.walk(n.get("relation"))
	}
	j.walk(n.get("query"))
	j.walk(n.get("whereClause"))
	j.resolveAttributes()
	j.resolveSecrets(n)
}

func (j *judgement) lock(n *node) {
	j.Verb = "LOCK TABLE"
	switch mode, _ := strconv.Atoi(n.str("mode")); {
	case mode == accessShareLock:
		return
	case mode > accessShareLock && mode <= rowExclusiveLock:
		j.raise(classify.Edit, "takes the table lock of a write")
	default:
		j.raise(classify.Schema, "takes a table lock that blocks other sessions")
	}
	for _, table := range n.list("relations") {
		j.name(table.relationName())
	}
}

// prepare stores the body, of which only the reading of literals runs now. The parameters' types are
// not part of it, so they count here.
func (j *judgement) prepare(n *node) {
	j.Verb, j.Control, j.Name = "PREPARE", classify.Prepare, strings.Clone(n.str("name"))
	j.usesValues = true
	j.query(n.get("argtypes"))
	if j.containers {
		body := walker{classifier: j.classifier}
		body.query(n.get("query"))
		body.follow(&body.findings, map[visit]bool{})
		j.holds, j.missing = append(j.holds, body.holds...), j.missing || body.missing
	}
	l := lexer{sql: j.source}
	for t := l.next(); t.kind != tokenEnd && !t.is("as"); {
		if t = l.next(); t.text == "." {
			l.next()
		}
	}
	j.Body = strings.Clone(j.source[l.skip(l.pos, classSpace):])
}

func (j *judgement) execute(n *node) {
	j.Control, j.Name, j.usesValues = classify.Execute, strings.Clone(n.str("name")), true
	// The arguments are evaluated even under a plain EXPLAIN.
	planOnly := j.planOnly
	j.planOnly, j.evaluates, j.bound = false, true, n.has("params")
	j.query(n.get("params"))

	body := j.text.prepared(j.Name, planOnly)
	j.Body = body.sql
	j.raise(body.Kind, body.Reason)
	j.refuse(body.fault)
	if params, mode := n.list("params"), body.ModeParam; mode > 0 && (mode > len(params) || !j.opensForReading(&params[mode-1])) {
		j.raise(classify.Unknown, opensForWriting)
	}
	j.judgeBoundSettings(body.BoundSettings, func(param int) (string, bool) {
		if params := n.list("params"); param <= len(params) {
			return j.constant(&params[param-1])
		}
		return "", false
	})
	j.traits |= body.Traits &^ classify.Rowless
	j.holds = append(j.holds, body.holds...)
	j.missing = j.missing || body.missing
	j.changesRows = j.changesRows || body.Kind == classify.Edit && !body.Is(classify.Rowless)
	j.Tables, j.Shows = body.Tables, body.Shows
	j.reached = classify.Reach(j.reached, body.Reached...)
}

// settle gives a refused statement its kind, and a read its reason.
func (w *walker) settle() {
	switch {
	case w.fault != nil && w.fault.Cause == classify.Forbidden:
		w.rating = rating{classify.Admin, "is refused: " + w.fault.Message}
	case w.fault != nil:
		w.rating = rating{classify.Unknown, "cannot be judged: " + w.fault.Message}
	case w.kind == classify.Read:
		w.reason = "changes no data"
	}
}

// outcome is a judged statement.
type outcome struct {
	classify.Statement
	fault               *classify.Fault
	missing, usesValues bool
	// holds are the types that its values may have.
	holds []uint32
}

func (j *judgement) outcome() outcome {
	j.resolve()
	j.settle()
	s := j.Statement
	s.Kind, s.Reason, s.Traits, s.ModeParam = j.kind, j.reason, j.traits, j.modeParam
	s.BoundSettings = j.boundSettings
	if s.Kind == classify.Unknown {
		s.Undefined = j.undefined
	}
	if s.Kind == classify.Edit && !j.changesRows {
		s.Traits |= classify.Rowless
	} else if s.Kind == classify.Edit {
		s.Traits |= classify.Measured
	}
	if !s.Is(classify.Counted) {
		s.Traits &^= classify.Undercounted
	}
	if s.Kind > classify.Schema && s.Verb != "NOTIFY" {
		s.Traits &^= classify.OnlyReshapes
	}
	if s.Kind < classify.Unknown {
		s.Traits &^= classify.DefinesUncommittedCode
	}
	if s.Kind > classify.Read {
		s.Traits &^= classify.Unfenced
		s.Tables, s.Reached = append(j.tables(), s.Tables...), j.reached
	} else {
		s.Reached = classify.Reach(j.reached, j.tables()...)
	}
	return outcome{s, j.fault, j.missing, j.usesValues, j.holds}
}
