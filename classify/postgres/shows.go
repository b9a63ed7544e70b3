package postgres

import "strings"

func isGuardSetting(name string) bool { return name == guardSetting || name == defaultGuardSetting }

// showsGuard finds the columns that are current_setting() of a guard's setting, in a SELECT that has
// nothing but its columns.
func (j *judgement) showsGuard(n *node) {
	if !n.only("targetList", "limitOption", "op") {
		return
	}
	targets := n.list("targetList")
	for i := range targets {
		call := targets[i].get("val")
		if !call.is("FuncCall") {
			continue
		}
		q, args := call.dotted("funcname"), call.list("args")
		if q.name != "current_setting" || !q.mayBeBuiltin() || len(args) == 0 {
			continue
		}
		if name, _ := j.constant(&args[0]); isGuardSetting(lower(name)) {
			if j.Shows == nil {
				j.Shows = make([]string, len(targets))
			}
			j.Shows[i] = strings.Clone(lower(name))
		}
	}
}
