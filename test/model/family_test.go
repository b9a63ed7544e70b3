package model

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/internal/testdb"
)

// family is a table of parents in two groups, and a table of children that are deleted with their parent.
type family struct {
	t    *testing.T
	db   *testdb.DB
	name string
	last int
}

func (f *family) spell(sql string) string {
	return strings.NewReplacer("parents", f.name+"_parents", "children", f.name+"_children").Replace(sql)
}

func (f *family) exec(format string, args ...any) {
	f.db.Exec(f.t, f.spell(fmt.Sprintf(format, args...)))
}

func (f *family) create(random *rand.Rand) {
	f.exec("CREATE TABLE parents (id int PRIMARY KEY, grp int NOT NULL, hits int NOT NULL, born date)")
	f.exec("CREATE TABLE children (id int PRIMARY KEY, parent int, FOREIGN KEY (parent) REFERENCES parents (id) ON DELETE CASCADE)")
	for group := range 2 {
		f.add(group, 2+random.IntN(3), random.IntN(3))
	}
}

// forms are the agent's writes, each of one group. The time keeps a count from being exact.
func (f *family) forms() []string {
	return []string{
		f.spell("DELETE FROM parents WHERE grp = %d"),
		f.spell("DELETE FROM parents WHERE grp = %d AND born < now()"),
		f.spell("UPDATE parents SET hits = hits + 1 WHERE grp = %d"),
		f.spell("UPDATE parents SET hits = hits + 1 WHERE grp = %d AND born < now()"),
	}
}

func (f *family) add(group, parents, childrenEach int) {
	var parentRows, childRows []string
	for range parents {
		f.last++
		parentRows = append(parentRows, fmt.Sprintf("(%d, %d, 0, '2001-01-01')", f.last, group))
		for i := range childrenEach {
			childRows = append(childRows, fmt.Sprintf("(%d, %d)", f.last*100+i, f.last))
		}
	}
	f.exec("INSERT INTO parents VALUES %s", strings.Join(parentRows, ", "))
	if childRows != nil {
		f.exec("INSERT INTO children VALUES %s", strings.Join(childRows, ", "))
	}
}

// change makes one of the application's changes, and says which.
func (f *family) change(random *rand.Rand) string {
	if random.IntN(4) == 0 {
		f.exec("UPDATE parents SET grp = 1 - grp")
		return "swaps the groups"
	}
	group, parents, childrenEach := random.IntN(2), 1+random.IntN(4), []int{0, 0, 1, 12}[random.IntN(4)]
	f.add(group, parents, childrenEach)
	return fmt.Sprintf("adds %d parents to group %d, with %d children each", parents, group, childrenEach)
}

type parent struct{ group, hits int }

// rows is the family at one moment.
type rows struct {
	parents  map[int]parent
	children int
}

func (f *family) read() rows {
	now := rows{parents: map[int]parent{}, children: len(f.db.Column(f.t, f.spell("SELECT id FROM children")))}
	for _, text := range f.db.Column(f.t, f.spell("SELECT concat(id, ' ', grp, ' ', hits) FROM parents")) {
		var id int
		var p parent
		_, err := fmt.Sscan(text, &id, &p.group, &p.hits)
		require.NoError(f.t, err)
		now.parents[id] = p
	}
	return now
}

func (r rows) inGroup(group int) map[int]bool {
	ids := map[int]bool{}
	for id, p := range r.parents {
		if p.group == group {
			ids[id] = true
		}
	}
	return ids
}

// difference is what writes have done: the parents that they changed, and all the rows, each as often as it changed.
type difference struct {
	parents []int
	rows    int64
}

func (r rows) changedIn(later rows) difference {
	d := difference{rows: int64(r.children - later.children)}
	for id, was := range r.parents {
		if is, ok := later.parents[id]; !ok || is != was {
			d.parents, d.rows = append(d.parents, id), d.rows+int64(max(is.hits-was.hits, 1))
		}
	}
	return d
}
