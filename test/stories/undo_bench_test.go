package stories

import (
	"fmt"
	"testing"

	"writegate/classify"
	"writegate/test/lab"
)

// BenchmarkKeepingRows times an UPDATE through the proxy, with its rows kept and not.
func BenchmarkKeepingRows(b *testing.B) {
	for _, dialect := range []classify.Dialect{classify.Postgres, classify.MySQL} {
		for _, rows := range []int{1, 100_000} {
			for _, keep := range []string{"0s", "168h"} {
				b.Run(fmt.Sprintf("%s/rows=%d/keep=%s", dialect, rows, keep), func(b *testing.B) {
					p := lab.Start(b, dialect, lab.Set("undo.keep", keep))
					fillAccounts(b, p, rows)
					p.Unlock(b, "--mode", "full-access")
					agent, update := p.Connect(b), fmt.Sprint("UPDATE accounts SET balance = balance + 1 WHERE id <= ", rows)
					agent.Exec(b, update)
					for b.Loop() {
						agent.Exec(b, update)
					}
					if undoable := p.Entry(b, update).Undoable; undoable.Possible != (keep != "0s") {
						b.Fatalf("the write's entry says %+v", undoable)
					}
				})
			}
		}
	}
}

func fillAccounts(t testing.TB, p *lab.Proxy, rows int) {
	p.DB.Exec(t, "CREATE TABLE accounts (id int PRIMARY KEY, balance int, name varchar(60)); INSERT INTO accounts VALUES (1, 0, 'a name of a usual length')")
	for have := 1; have < rows; have *= 2 {
		p.DB.Exec(t, fmt.Sprintf("INSERT INTO accounts SELECT id + %d, balance, name FROM accounts WHERE id <= %d", have, rows-have))
	}
}
