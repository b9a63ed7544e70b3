package postgres

import "slices"

// node is a part of a syntax tree: a node proper, which has a kind, or a list or a scalar. Kinds
// and fields are named as in PostgreSQL's parsenodes.h. A field that is zero is left out, and the
// methods take nil for it.
type node struct {
	field, kind, text string
	kids              []node
}

// flatten makes a value node hold its value.
func (n *node) flatten() {
	switch n.kind {
	case "Integer":
		n.text = "0"
	case "Boolean":
		n.text = "false"
	case "String", "Float", "BitString":
	default:
		return
	}
	if len(n.kids) > 0 {
		n.text, n.kids = n.kids[0].text, nil
	}
}

func (n *node) is(kind string) bool { return n != nil && n.kind == kind }

func (n *node) get(field string) *node {
	if n != nil {
		for i := range n.kids {
			if n.kids[i].field == field {
				return &n.kids[i]
			}
		}
	}
	return nil
}

func (n *node) has(field string) bool { return n.get(field) != nil }

func (n *node) str(field string) string {
	if kid := n.get(field); kid != nil {
		return kid.text
	}
	return ""
}

func (n *node) list(field string) []node {
	if kid := n.get(field); kid != nil {
		return kid.kids
	}
	return nil
}

// only reports whether the node has no fields but these.
func (n *node) only(fields ...string) bool {
	return !slices.ContainsFunc(n.kids, func(kid node) bool { return !slices.Contains(fields, kid.field) })
}

// contains reports whether the node or any below it matches.
func (n *node) contains(match func(*node) bool) bool {
	if n == nil {
		return false
	}
	if match(n) {
		return true
	}
	for i := range n.kids {
		if n.kids[i].contains(match) {
			return true
		}
	}
	return false
}

// dotted reads the last two parts of a list of names.
func (n *node) dotted(field string) qualified {
	var q qualified
	for _, part := range n.list(field) {
		q = qualified{q.name, part.text}
	}
	return q
}

// relationName reads a RangeVar.
func (n *node) relationName() qualified { return qualified{n.str("schemaname"), n.str("relname")} }

func hasName(names []node, name string) bool {
	return slices.ContainsFunc(names, func(n node) bool { return n.text == name })
}
