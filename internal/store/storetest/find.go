package storetest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/store"
)

// varied stores requests that differ in all that a filter goes by, some with one time, and gives them newest first.
func varied(t *testing.T, s store.Store, random *rand.Rand) (all []*approvals.Request) {
	start := time.Now().Truncate(time.Second)
	for _, i := range random.Perm(200) {
		sql := pick(random, "DELETE 100%", `SET "Größe" = 'a\b'`, "a_b\nc", "axb", strings.Repeat("long ", 500)+"Needle")
		request := Request(fmt.Sprint(sql, i), activity.Failed)
		request.Time, request.Kind = start.Add(time.Duration(i/3)*time.Microsecond), pick(random, classify.Edit, classify.Admin, classify.Read)
		request.Connection, request.Agent = pick(random, "shop", "blog"), pick(random, "coder", `o'dd`)
		request.Statements[0].Params = pick(random, []*string{}, []*string{nil, new("ann@example.com")})
		request.Action = random.IntN(8) == 0
		request.Tables = pick(random, nil, []string{"orders"}, []string{`shop."Orders"`, "old.orders", "items"}, []string{"`old`.`orders`"})
		Put(t, s, request)
		request.Status, request.Outcome = pick(random, activity.Statuses()...), pick(random, activity.Outcomes()...)
		request.DecidedBy, request.Votes = pick(random, "", "ops", "dba"), pick(random, nil, []activity.Vote{{Operator: "dba"}})
		all = append(all, Put(t, s, request))
	}
	slices.SortFunc(all, func(a, b *approvals.Request) int { return refOf(b).Compare(refOf(a)) })
	return all
}

func refOf(r *approvals.Request) activity.Ref { return activity.Ref{ID: r.ID, Time: r.Time} }

// randomFilter sets a few fields.
func randomFilter(random *rand.Rand, all []*approvals.Request) (f activity.Filter) {
	setters := []func(){
		func() { f.Connection = "shop" },
		func() { f.Agent = pick(random, "coder", `o'dd`) },
		func() { f.Among = &[]string{"blog", "gone"} },
		func() { f.Among = new([]string{"shop"}[:random.IntN(2)]) },
		func() { f.Kind = new(classify.Edit) },
		func() { f.Status = activity.Pending },
		func() { f.Outcome = activity.Committed },
		func() { f.Since = pick(random, all...).Time },
		func() { f.Until = pick(random, all...).Time },
		func() { f.Before = refOf(pick(random, all...)) },
		func() { f.Table = pick(random, "ORDERS", "shop.orders", "items", "order") },
		func() {
			f.Text = pick(random, "delete", "0%", `"GRÖ`, `a\b`, "a_b", "b\nc", "needle", "ANN@", "status", "params")
		},
		func() { f.DecidedBy = pick(random, "ops", "dba") },
		func() { f.Writes = true },
	}
	for range random.IntN(4) {
		pick(random, setters...)()
	}
	return f
}

func matching(all []*approvals.Request, filter activity.Filter) (ids []string) {
	for _, request := range all {
		if filter.Matches(&request.Entry) {
			ids = append(ids, request.ID)
		}
	}
	return ids
}

// Found gives the ids that Find gives.
func Found(t *testing.T, s store.Requests, filter activity.Filter) (ids []string) {
	refs, err := s.Find(t.Context(), filter)
	require.NoError(t, err)
	for _, ref := range refs {
		ids = append(ids, ref.ID)
	}
	return ids
}

// find compares the indexes with a plain search.
func find(t *testing.T, open func() store.Store) {
	s, random := open(), rand.New(rand.NewPCG(1, 2))
	all := varied(t, s, random)
	for range 300 {
		filter := randomFilter(random, all)
		filter.Limit = pick(random, 1, 20, 1000)
		want := matching(all, filter)
		require.Equal(t, want[:min(len(want), filter.Limit)], Found(t, s, filter), "%+v", filter)
	}
}

// pages checks that a cursor reaches each match once.
func pages(t *testing.T, open func() store.Store) {
	s, random := open(), rand.New(rand.NewPCG(3, 4))
	all := varied(t, s, random)
	for range 20 {
		filter := randomFilter(random, all)
		filter.Limit = 7
		want := matching(all, filter)
		var got []string
		for {
			refs, err := s.Find(t.Context(), filter)
			require.NoError(t, err)
			if len(refs) == 0 {
				break
			}
			for _, ref := range refs {
				got = append(got, ref.ID)
			}
			filter.Before, err = activity.ParseCursor(refs[len(refs)-1].Cursor())
			require.NoError(t, err)
		}
		require.Equal(t, want, got, "%+v", filter)
	}
}
