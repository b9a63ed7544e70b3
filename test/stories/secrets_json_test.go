package stories

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

func TestSecretsInsideJSONReachNoFile(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		db := testdb.New(t, dialect)
		db.Exec(t, "CREATE TABLE apps (id int PRIMARY KEY, config "+lab.Pick(dialect, "jsonb", "json")+")")
		p := lab.StartOn(t, db)
		agent := p.Connect(t)
		document := func(name string) string { return fmt.Sprintf(`{"host": "kept-%s", "password": "hush-%[1]s"}`, name) }

		agent.Query(t, `SELECT id FROM apps WHERE config = '{"host": "same shape"}'`)
		agent.Query(t, "SELECT id FROM apps WHERE config = '"+document("read")+"'")
		agent.Query(t, "SELECT id FROM apps WHERE config = $1", document("bound-read"))
		agent.Go("INSERT INTO apps VALUES (1, $1)", document("refused")).Denied(t, engine.Locked)
		byKey := "SELECT id FROM apps WHERE " + lab.Pick(dialect, "config #>> $1", "JSON_EXTRACT(config, $1)") + " = $2"
		password, host := lab.Pick(dialect, "{password}", "$.password"), lab.Pick(dialect, "{host}", "$.host")
		agent.Query(t, byKey, password, "hush-key-read")
		agent.Query(t, byKey, host, "kept-key-read")

		p.Unlock(t)
		p.ApproveCall(t, agent.Go("INSERT INTO apps VALUES (1, '"+document("write")+"')"))
		p.ApproveCall(t, agent.Go("INSERT INTO apps VALUES (2, $1)", document("bound-write")))
		p.AwaitOutcome(t, `"kept-write", "password": "***"}`, activity.Committed)
		assert.Contains(t, db.Value(t, "SELECT config FROM apps WHERE id = 2"), "hush-bound-write")
		setKey := "UPDATE apps SET config = " + lab.Pick(dialect, "jsonb_set", "JSON_SET") + "(config, $1, $2) WHERE id = 1"
		p.ApproveCall(t, agent.Go(setKey, password, `"hush-key-write"`))
		p.ApproveCall(t, agent.Go(setKey, host, `"kept-key-write"`))

		state := stateText(t, p)
		assert.NotContains(t, state, "hush-")
		for _, name := range []string{"read", "bound-read", "refused", "write", "bound-write", "key-read", "key-write"} {
			assert.Contains(t, state, "kept-"+name)
		}
	})
}
