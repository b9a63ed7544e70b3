package postgres

import (
	"slices"
	"strings"

	"writegate/classify"
)

// findings are what a statement, or an object's definition, does.
type findings struct {
	rating
	fault  *classify.Fault
	traits classify.Traits
	// uses are the objects that it may run, and written the views that it writes through.
	uses    []*object
	written []*relation
	missing bool
	// changesRows says that it holds a write of rows, not merely a lock or a sequence call.
	changesRows bool
	// asOwner says that a function, and all that it uses, runs with its owner's rights.
	asOwner bool

	// A definition's relations: the views among them, and whether any is the server's own.
	views                []*relation
	system, settingsView bool

	// What decides which casts may run: the types that values may have, the types named as targets,
	// whether one of those is a domain or a row, which converts to its parts, and whether values are
	// assigned.
	holds               []uint32
	targets             []string
	castsParts, assigns bool
	// containers says that a literal may be an array, a row or a range.
	containers bool
	// bound says that values arrive as parameters, whose types the server infers.
	bound bool
}

func (f *findings) raise(kind classify.Kind, reason string) {
	if kind > f.kind {
		f.rating = rating{kind, reason}
	}
}

func (f *findings) refuse(fault *classify.Fault) {
	if f.fault == nil {
		f.fault = fault
	}
}

func (f *findings) forbid(message string) { f.refuse(forbidden(message)) }

func forbidden(message string) *classify.Fault {
	return &classify.Fault{Cause: classify.Forbidden, Message: message}
}

func (c *classifier) findingsOf(o *object) *findings {
	o.once.Do(func() {
		w := &walker{classifier: c, stored: true}
		o.judge(w)
		if w.fault != nil {
			w.raise(classify.Admin, "is refused")
		}
		judged := w.findings
		o.judged = &judged
	})
	return o.judged
}

// visit is an object with the rights that it is reached with.
type visit struct {
	object  *object
	asOwner bool
}

// follow adds to f all that its objects do, and theirs in turn. Definitions may form cycles.
func (c *classifier) follow(f *findings, visited map[visit]bool) {
	type step struct {
		visit
		first *object
	}
	var queue []step
	for _, o := range f.uses {
		queue = append(queue, step{visit{object: o}, o})
	}
	for ; len(queue) > 0; queue = queue[1:] {
		o, first := queue[0].object, queue[0].first
		if visited[queue[0].visit] {
			continue
		}
		visited[queue[0].visit] = true
		inner := c.findingsOf(o)
		asOwner := queue[0].asOwner || inner.asOwner
		if inner.kind > classify.Read {
			path := first.use
			if o != first {
				path += ", which " + o.use
			}
			f.raise(inner.kind, path+", which "+inner.reason)
			if asOwner {
				f.raise(classify.Unknown, first.use+", which writes with a function owner's rights")
			}
			if inner.fault != nil {
				f.forbid("the statement " + path + ": " + inner.fault.Message)
			}
		}
		f.absorb(inner)
		for _, next := range inner.uses {
			queue = append(queue, step{visit{next, asOwner}, first})
		}
	}
}

// isRisky reports whether using the object is more than a read.
func (c *classifier) isRisky(o *object) bool {
	probe := findings{uses: []*object{o}}
	c.follow(&probe, map[visit]bool{})
	return probe.kind > classify.Read
}

func (f *findings) absorb(inner *findings) {
	f.traits |= inner.traits & (classify.NoWhere | classify.Settings | classify.Relexes)
	f.missing = f.missing || inner.missing
	if inner.changesRows {
		f.changesRows, f.traits = true, f.traits|classify.Undercounted
	}
	f.assigns = f.assigns || inner.assigns
	f.containers = f.containers || inner.containers
	f.castsParts = f.castsParts || inner.castsParts
	f.written = append(f.written, inner.written...)
	f.holds = append(f.holds, inner.holds...)
	f.targets = append(f.targets, inner.targets...)
}

// resolve completes a statement's findings from the catalog.
func (w *walker) resolve() {
	visited := map[visit]bool{}
	w.follow(&w.findings, visited)
	if risky := w.riskyCasts(); len(risky) > 0 && w.evaluates {
		held := w.builtFrom(w.holds...)
		for _, k := range risky {
			if w.mayCast(k.Cast, held) {
				w.uses = append(w.uses, &k.object)
			}
		}
		w.follow(&w.findings, visited)
	}
	followed := len(w.uses)
	if w.useHeldDomains(); len(w.uses) > followed {
		w.follow(&w.findings, visited)
	}
	w.followWrites()
}

// unaskedTargets are the types that a query converts to by itself: in conditions, limits and
// subscripts, and in the functions that make JSON.
var unaskedTargets = set("bool int4 int8 json jsonb")

// mayCast reports whether the cast can run, given the user-defined types that are in play.
func (f *findings) mayCast(k *Cast, held map[uint32]bool) bool {
	if k.Source >= FirstUserOID && !held[k.Source] {
		return false
	}
	if slices.Contains(f.targets, strings.TrimPrefix(k.TargetName, "_")) || slices.Contains(f.targets, k.TargetName) {
		return true
	}
	if k.Target >= FirstUserOID && !held[k.Target] {
		return false
	}
	return k.Implicit || f.castsParts && k.Target < FirstUserOID || k.Assignment && (f.assigns || unaskedTargets[k.TargetName]) ||
		k.Source >= FirstUserOID && strings.HasPrefix(k.TargetName, "json")
}

// followWrites finds a write that reaches a system table through views.
func (w *walker) followWrites() {
	visited := map[*relation]bool{}
	for queue := w.written; len(queue) > 0; queue = queue[1:] {
		view := queue[0]
		if visited[view] {
			continue
		}
		visited[view] = true
		inner := w.findingsOf(&view.object)
		if inner.settingsView {
			w.forbid(settingsWriteMessage)
		}
		if inner.system {
			w.raise(classify.Admin, "may write to a system table through the view "+spell(view.Schema, view.Name))
		}
		queue = append(queue, inner.views...)
	}
}
