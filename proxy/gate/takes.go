package gate

import (
	"slices"
	"sort"

	"writegate/approvals"
	"writegate/internal/store"
)

// takesPage is how many steps' takes are read from the store at a time.
const takesPage = 16

// takes is one look at which of a plan's statements have been used. It reads only what it is asked about.
type takes struct {
	gate *Gate
	plan string
	// pages says which pages byStep has.
	pages  map[int]bool
	byStep map[int]store.Take
	takers map[string]*approvals.Request
}

func (g *Gate) takesOf(plan string) *takes {
	return &takes{gate: g, plan: plan, pages: map[int]bool{}, byStep: map[int]store.Take{}, takers: map[string]*approvals.Request{}}
}

// unused reports whether a step has yet to run, or has run and been rolled back. If the store fails, it has not.
func (t *takes) unused(step int) bool {
	g := t.gate
	if page := step / takesPage; !t.pages[page] {
		found, err := g.Store.Takes(g.ctx, t.plan, page*takesPage, (page+1)*takesPage)
		if err != nil {
			return false
		}
		t.pages[page] = true
		for _, take := range found {
			t.byStep[take.Step] = take
		}
	}
	take, taken := t.byStep[step]
	if !taken {
		return true
	}
	taker, asked := t.takers[take.Request]
	if !asked {
		taker, _ = g.Store.Head(g.ctx, take.Request)
		t.takers[take.Request] = taker
	}
	return taker != nil && taker.Undid(take.Slot)
}

// next is the Take by which a request would have a step that unused has cleared.
func (t *takes) next(step int, request string, slot int) store.Take {
	return store.Take{Step: step, Turn: t.byStep[step].Turn + 1, Request: request, Slot: slot}
}

// firstFree finds a step that is free among those of one text. They are taken in order, so a binary search
// nearly always finds the first.
func firstFree(steps []int, free func(step int) bool) (step int, ok bool) {
	if len(steps) > 0 && free(steps[0]) {
		return steps[0], true
	}
	at := sort.Search(len(steps), func(i int) bool { return free(steps[i]) })
	if at == len(steps) {
		if at = slices.IndexFunc(steps, free); at < 0 {
			return 0, false
		}
	}
	return steps[at], true
}
