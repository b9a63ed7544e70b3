package postgres

import (
	"cmp"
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
	// hiddenUses are the functions that its names lead to only with rights that the account lacks.
	hiddenUses []*object
	// allOrNothing marks a function that is not written in SQL. It is a read if all that it runs is, and
	// otherwise Unknown: it may loop or branch, so its statements do not say how much it changes.
	allOrNothing bool
	// cause is the first reason why such a function is no read.
	cause string

	// A definition's relations: the views among them, and whether any is the server's own.
	views                []*relation
	system, settingsView bool
	// reached are the tables that a definition names, or that lie under the views that a statement writes to.
	reached []string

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
		judged.reached = classify.Reach(nil, w.tables()...)
		o.judged = &judged
	})
	return o.judged
}

// visit is an object with the circumstances that it is reached in.
type visit struct {
	object *object
	// asOwner says that it runs with a function owner's rights, and anySchema that its names may lead
	// into schemas that the account cannot use.
	asOwner, anySchema bool
	// enclosed says that an allOrNothing function runs it.
	enclosed bool
}

// step is a visit with the way that led to it.
type step struct {
	visit
	// first is the object that the statement itself uses, and enclosing the outermost allOrNothing function.
	first, enclosing *object
}

// follow adds to f all that its objects do, and theirs in turn. Definitions may form cycles.
func (c *classifier) follow(f *findings, visited map[visit]bool) {
	c.followFrom(f, f.uses, false, visited)
}

func (c *classifier) followFrom(f *findings, uses []*object, anySchema bool, visited map[visit]bool) {
	var queue []step
	for _, o := range uses {
		queue = append(queue, step{visit: visit{object: o, anySchema: anySchema}, first: o})
	}
	for ; len(queue) > 0; queue = queue[1:] {
		s := queue[0]
		if visited[s.visit] {
			continue
		}
		visited[s.visit] = true
		inner := c.findingsOf(s.object)
		if inner.asOwner {
			s.asOwner, s.anySchema = true, true
		}
		if inner.allOrNothing && !s.enclosed {
			s.enclosed, s.enclosing = true, s.object
		}
		if s.enclosed {
			f.addEnclosed(s, inner)
		} else {
			f.add(s, inner)
		}
		next := inner.uses
		if s.anySchema {
			next = slices.Concat(next, inner.hiddenUses)
		}
		for _, s.object = range next {
			queue = append(queue, s)
		}
	}
}

// pathTo completes "The statement ..." for an object on the step's way.
func (s step) pathTo(o *object) string {
	if o == s.first {
		return o.use
	}
	return s.first.use + ", which " + o.use
}

// add takes in what the step's object does.
func (f *findings) add(s step, inner *findings) {
	f.absorb(inner)
	if inner.kind == classify.Read {
		return
	}
	path := s.pathTo(s.object)
	f.raise(inner.kind, path+", which "+inner.reason)
	if s.asOwner {
		f.raise(classify.Unknown, s.first.use+", which writes with a function owner's rights")
	}
	if inner.fault != nil {
		f.forbid("the statement " + path + ": " + inner.fault.Message)
	}
}

// addEnclosed is add for an object that an allOrNothing function runs.
func (f *findings) addEnclosed(s step, inner *findings) {
	if inner.kind == classify.Read {
		f.absorb(inner)
		return
	}
	cause := inner.reason
	if inner.fault != nil {
		cause = "could switch the read-only guard off, or change how text is read"
	}
	cause, _, _ = strings.Cut(cause, "; ")
	if s.object != s.enclosing {
		cause = s.object.use + ", which " + cause
	}
	f.raise(classify.Unknown, s.pathTo(s.enclosing)+", which may write (it "+cause+")"+vouchAdvice)
	f.cause = cmp.Or(f.cause, cause)
	f.traits |= classify.Settings
	f.missing = f.missing || inner.missing
}

// isRisky reports whether using the object may be more than a read, with anyone's rights.
func (c *classifier) isRisky(o *object) bool { return c.kindOf(o, true) > classify.Read }

func (c *classifier) kindOf(o *object, anySchema bool) classify.Kind {
	var probe findings
	c.followFrom(&probe, []*object{o}, anySchema, map[visit]bool{})
	return probe.kind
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
	// A cast or a domain's check may also run inside a function that has its owner's rights.
	followed := len(w.uses)
	if risky := w.riskyCasts(); len(risky) > 0 && w.evaluates {
		held := w.builtFrom(w.holds...)
		for _, k := range risky {
			if w.mayCast(k.Cast, held) {
				w.uses = append(w.uses, &k.object)
			}
		}
		w.followFrom(&w.findings, w.uses[followed:], true, visited)
	}
	followed = len(w.uses)
	if w.useHeldDomains(); len(w.uses) > followed {
		w.followFrom(&w.findings, w.uses[followed:], true, visited)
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

// followWrites finds the tables that a write reaches through views, which may be system tables.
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
		w.reached = classify.Reach(w.reached, inner.reached...)
		queue = append(queue, inner.views...)
	}
}
