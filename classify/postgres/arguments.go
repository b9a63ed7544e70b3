package postgres

import (
	"math"
	"slices"
	"strings"
)

// The server drops each argument of a call that is a parameter of type void, and only then picks
// the function. The text does not say which parameters those are: Parse, PREPARE or a cast elsewhere
// can give the type. So a call has a range of argument counts, and an argument's position is certain
// only if no argument before it can be dropped.

// arity is the fewest and the most arguments that a call may have.
type arity struct{ fewest, most int }

var anyArity = arity{0, math.MaxInt}

func exactly(count int) arity { return arity{count, count} }

func (a arity) allows(count int) bool { return a.fewest <= count && count <= a.most }

// fits reports whether the function takes some count in the range.
func (a arity) fits(f *Function) bool {
	return a.most >= len(f.ArgTypes)-f.Optional && (f.Variadic || a.fewest <= len(f.ArgTypes))
}

func (w *walker) arityOf(call *node) arity {
	args := call.list("args")
	if call.has("agg_within_group") { // the server drops nothing here
		return exactly(len(args) + len(call.list("agg_order")))
	}
	count := exactly(len(args))
	for i := range args {
		if w.mayBeDropped(&args[i]) {
			count.fewest--
		}
	}
	return count
}

// mayBeDropped reports whether the server may reduce an expression to a parameter of type void.
func (w *walker) mayBeDropped(n *node) bool {
	for !w.typedParameters {
		switch n.kind {
		case "ParamRef":
			return true
		case "ColumnRef":
			return slices.ContainsFunc(n.list("fields"), func(name node) bool { return slices.Contains(w.parameters, name.text) })
		case "FuncCall": // a call with a type's name is a cast
			return keepsType(n.dotted("funcname").name) && n.has("args")
		case "TypeCast":
			if !keepsType(n.get("typeName").dotted("names").name) {
				return false
			}
		case "A_Indirection":
		default:
			return false
		}
		n = n.get("arg")
	}
	return false
}

// keepsType reports whether a cast to the named type may leave its operand as it is, of any type.
func keepsType(name string) bool {
	return name == "void" || name == "record" || strings.HasPrefix(name, "any")
}

// namesItsType reports whether an expression is a cast that decides its type.
func namesItsType(n *node) bool {
	return n.is("TypeCast") && !keepsType(n.get("typeName").dotted("names").name)
}

// takesVoid reports whether an argument of the type can be void. The OIDs are those of void,
// anyelement, anynonarray, anycompatible and anycompatiblenonarray.
func takesVoid(oid uint32) bool {
	return slices.Contains([]uint32{2278, 2283, 2776, 5077, 5079}, oid)
}
