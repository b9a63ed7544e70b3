package postgres

import (
	"strconv"
	"strings"

	"writegate/classify"
)

var transactionControls = map[string]struct {
	verb    string
	control classify.Control
}{
	"TRANS_STMT_BEGIN":             {"BEGIN", classify.Begin},
	"TRANS_STMT_START":             {"START TRANSACTION", classify.Begin},
	"TRANS_STMT_COMMIT":            {"COMMIT", classify.Commit},
	"TRANS_STMT_ROLLBACK":          {"ROLLBACK", classify.Rollback},
	"TRANS_STMT_SAVEPOINT":         {"SAVEPOINT", classify.Savepoint},
	"TRANS_STMT_RELEASE":           {"RELEASE", classify.Release},
	"TRANS_STMT_ROLLBACK_TO":       {"ROLLBACK", classify.RollbackTo},
	"TRANS_STMT_PREPARE":           {"PREPARE TRANSACTION", classify.Commit},
	"TRANS_STMT_COMMIT_PREPARED":   {"COMMIT PREPARED", classify.NoControl},
	"TRANS_STMT_ROLLBACK_PREPARED": {"ROLLBACK PREPARED", classify.NoControl},
}

func (j *judgement) transaction(n *node) {
	entry := transactionControls[n.str("kind")]
	j.Verb, j.Control, j.Name = entry.verb, entry.control, strings.Clone(n.str("savepoint_name"))
	if n.has("chain") {
		j.traits |= classify.Chain
	}
	if strings.Contains(n.str("kind"), "PREPARE") {
		j.raise(classify.Admin, "works on a prepared transaction, which outlives the session")
	}
	switch j.Control {
	case classify.NoControl:
		j.traits |= classify.Standalone
	case classify.Begin:
		j.characteristics(j.Verb, n.list("options"))
	default:
	}
}

// characteristics reads a list of transaction modes, in which the last access mode wins.
func (j *judgement) characteristics(command string, modes []node) {
	var guarded []string
	for i := range modes {
		switch value := modes[i].get("arg").kids[0].text; modes[i].str("defname") {
		case "transaction_isolation":
			guarded = append(guarded, "ISOLATION LEVEL "+strings.ToUpper(value))
		case "transaction_deferrable":
			guarded = append(guarded, map[string]string{"0": "NOT DEFERRABLE", "1": "DEFERRABLE"}[value])
		default:
			j.Access = map[string]classify.Access{"0": classify.ReadWrite, "1": classify.ReadOnly}[value]
		}
	}
	if j.Access == classify.ReadWrite {
		j.Guarded = command + " " + strings.Join(append(guarded, "READ ONLY"), ", ")
	}
}

func (j *judgement) set(n *node) {
	kind, name := n.str("kind"), lower(n.str("name"))
	if j.Verb = "SET"; strings.HasPrefix(kind, "VAR_RESET") {
		j.Verb = "RESET"
	}
	switch {
	case kind == "VAR_RESET_ALL":
		j.Control = classify.Reset
		j.traits |= classify.Settings | classify.Relexes
	case kind == "VAR_SET_MULTI":
		j.setCharacteristics(name, n)
	case name == defaultGuardSetting && !n.has("is_local"):
		j.setDefaultAccess(n)
	default:
		j.variableSet(n)
		switch name {
		case guardSetting:
			j.Control, j.Access = classify.SetTransaction, classify.ReadOnly
		case "transaction_isolation", "transaction_deferrable":
			j.Control = classify.SetTransaction
		case "default_transaction_isolation", "default_transaction_deferrable":
			j.Control = classify.SetSession
		}
	}
}

func (j *judgement) setCharacteristics(name string, n *node) {
	j.Control = classify.SetTransaction
	switch name {
	case "transaction":
		j.characteristics("SET TRANSACTION", n.list("args"))
	case "session characteristics":
		j.Control = classify.SetSession
		j.traits |= classify.Settings
		j.characteristics("SET SESSION CHARACTERISTICS AS TRANSACTION", n.list("args"))
		if n.has("is_local") && j.Access == classify.ReadWrite {
			j.setting(defaultGuardSetting, j.setValue(nil))
		}
	}
}

func (j *judgement) setDefaultAccess(n *node) {
	j.Control = classify.SetSession
	j.traits |= classify.Settings
	if kind := n.str("kind"); kind == "VAR_RESET" || kind == "VAR_SET_DEFAULT" || isBoolean(j.setValue(n), false) {
		j.Access, j.Guarded = classify.ReadWrite, "SET "+defaultGuardSetting+" = on"
		return
	}
	j.Access = classify.ReadOnly
	j.variableSet(n)
}

func (j *judgement) show(n *node) {
	j.Verb = "SHOW"
	name := lower(n.str("name"))
	if name == "writegate.status" {
		j.Control = classify.Status
	}
	if isGuardSetting(name) {
		j.Shows = []string{strings.Clone(name)}
	}
	j.showSetting(name, name != "all")
}

func (j *judgement) discard(n *node) {
	j.Verb = "DISCARD"
	switch n.str("target") {
	case "DISCARD_ALL":
		j.Control = classify.Reset
		j.traits |= classify.Standalone | classify.Settings | classify.Relexes
	case "DISCARD_TEMP":
		// A name that led to a temporary table now leads past it.
		j.traits |= classify.Settings
	}
}

// loneCall finds the two calls that the proxy follows, where the statement does nothing else.
func (j *judgement) loneCall(n *node) {
	targets := n.list("targetList")
	if len(targets) != 1 || !n.only("targetList", "limitOption", "op") {
		return
	}
	call := targets[0].get("val")
	q, args := call.dotted("funcname"), call.list("args")
	if !call.is("FuncCall") || !call.only("funcname", "args", "funcformat") || !q.mayBeBuiltin() ||
		len(j.findFunctions(q, j.arityOf(call))) > 0 {
		return
	}
	switch {
	case q.name == "pg_export_snapshot" && len(args) == 0:
		j.Control = classify.ExportSnapshot
	case q.name == "pg_cancel_backend" && len(args) == 1:
		if id, ok := j.integer(&args[0]); ok {
			j.Control, j.Target = classify.Cancel, id
		} else if param := j.uncast(&args[0], "int4"); param.is("ParamRef") {
			if number, err := strconv.ParseUint(param.str("number"), 10, 16); err == nil {
				j.Control, j.TargetParam = classify.Cancel, int(number)
			}
		}
	}
}
