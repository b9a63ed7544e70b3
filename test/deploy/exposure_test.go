package deploy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

func TestTheManualsAccountShowsWaitersToTheProxyAndNotToAgents(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		db := testdb.Private(t, dialect, testdb.Options{})
		p := startWithManualAccount(t, db, "watcher")
		blocker, bystander, curious := p.Connect(t), p.Connect(t), p.Connect(t)
		blocker.Exec(t, "BEGIN")
		p.ApproveCall(t, blocker.Go("UPDATE orders SET status = 'agent' WHERE id = 1"))
		bystander.Exec(t, "BEGIN")
		p.ApproveCall(t, bystander.Go(lab.InsertNote))
		p.Reload(t, lab.Set("connections.shop.max_blocking", "1m"))

		application := lab.Connect(t, db.URL).Go("UPDATE orders SET status = 'private' WHERE id = 1")
		running := lab.Pick(dialect, "SELECT query FROM pg_stat_activity", "SHOW FULL PROCESSLIST")
		direct := lab.Connect(t, db.URL)
		lab.Until(t, "the application's statement", func() bool { return strings.Contains(fmt.Sprint(direct.Query(t, running)), "private") })
		assert.NotContains(t, fmt.Sprint(curious.Query(t, running)), "private")
		if dialect == classify.MySQL {
			assert.ErrorContains(t, curious.Go("SHOW ENGINE INNODB STATUS").Fails(t), "PROCESS")
			role := curious.Go("SET ROLE writegate_monitor")
			card := p.Card(t)
			assert.Equal(t, classify.Admin, card.Kind)
			p.Reject(t, card.ID)
			role.Denied(t, engine.Rejected)
		}

		p.Reload(t, lab.Set("connections.shop.max_blocking", "500ms"))
		application.Succeeds(t)
		blocker.Go("COMMIT").Denied(t, engine.Aborted)
		bystander.Exec(t, "COMMIT")
		assert.Len(t, p.Notes(t), 1, "the proxy knew which agent was in the way")
	})
}
