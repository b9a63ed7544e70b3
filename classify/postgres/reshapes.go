package postgres

import (
	"slices"
	"strings"

	"writegate/classify"
)

// lacks notes a name that the catalog does not have.
func (w *walker) lacks(q qualified, function bool) {
	if w.stored || w.cleared == nil || !w.cleared(q.owned(function)) {
		w.missing = true
	}
}

// owned gives the name without its tie to the tree.
func (q qualified) owned(function bool) classify.Object {
	return classify.Object{Schema: strings.Clone(q.schema), Name: strings.Clone(q.name), Function: function}
}

// noteReshaped marks a command that changes nothing in the catalog copy but plain tables, and lists those.
func (j *judgement) noteReshaped(n *node) {
	object := objectType(n)
	switch {
	case n.is("NotifyStmt"):
		j.traits |= classify.OnlyReshapes
	case j.kind != classify.Schema:
	case n.is("IndexStmt"), n.is("CommentStmt"), n.is("TruncateStmt"), n.is("DropStmt") && object == "INDEX",
		n.is("RenameStmt") && n.str("renameType") == "OBJECT_COLUMN" && object == "TABLE":
		j.traits |= classify.OnlyReshapes
	case n.is("CreateStmt"), n.is("CreateSeqStmt"), n.is("AlterSeqStmt"),
		(n.is("CreateTableAsStmt") || n.is("AlterTableStmt") || n.is("DropStmt")) && (object == "TABLE" || object == "SEQUENCE"):
		if len(j.targetTables) == 0 || slices.ContainsFunc(j.targetTables, j.hasCodeBehind) {
			return
		}
		j.traits |= classify.OnlyReshapes
		for _, q := range j.targetTables {
			j.Reshaped = append(j.Reshaped, q.owned(false))
		}
	}
}

// hasCodeBehind reports whether the catalog has more to say of a name than that it is a table.
func (c *classifier) hasCodeBehind(q qualified) bool {
	return slices.ContainsFunc(c.findRelations(q), func(r *relation) bool {
		row := c.typeByID[r.RowType]
		return r.Kind != Table || row != nil && len(row.Parts) > 0 && len(c.riskyDomains())+len(c.riskyCasts()) > 0
	})
}
