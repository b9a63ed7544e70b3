package stories

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/test/lab"
)

func TestBoundSettingNameIsJudgedByItsValue(t *testing.T) {
	p := lab.Start(t, classify.Postgres, lab.Set("connections."+lab.Connection+".read_settings", []string{"app.tenant"}))
	agent := p.Connect(t)
	const set = "SELECT set_config($1, $2, false)"
	assert.Equal(t, "7", agent.Value(t, set, "app.tenant", "7"))
	assert.Equal(t, "UTC", agent.Value(t, set, "TimeZone", "UTC"))
	for name, why := range map[string]string{
		"app.other": "read_settings", "role": "whose rights", "default_transaction_read_only": "guard",
		"Transaction_Read_Only": "guard", "transaction_read_only ": "name of a setting",
	} {
		assert.Contains(t, agent.Go(set, name, "off").Denied(t, engine.Locked), why)
	}

	agent.Exec(t, "PREPARE setter AS SELECT set_config($1, 'off', false)")
	assert.Equal(t, "off", agent.Value(t, "EXECUTE setter('jit')"))
	agent.Go("EXECUTE setter('default_transaction_read_only')").Denied(t, engine.Locked)
	agent.Go("EXECUTE setter('j' || 'it')").Denied(t, engine.Locked)

	p.Unlock(t, "--mode", "full-access")
	assert.Contains(t, agent.Go(set, "default_transaction_read_only", "off").Denied(t, engine.Locked), "guard")
}

func TestMisspeltFunctionIsSaidNotToExist(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		agent := lab.Start(t, dialect).Connect(t)
		message := agent.Go("SELECT lngth(name) FROM customers").Denied(t, engine.NoSuchFunction)
		assert.Contains(t, message, "lngth() does not exist")
		assert.NotContains(t, message, "unlock")
		agent.Go("SELECT add_note('x'), lngth('a')").Fails(t)
	})
}

func TestCheckListsUnprovenFunctions(t *testing.T) {
	p := lab.Start(t, classify.Postgres)
	p.DB.Exec(t, `CREATE FUNCTION proven() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN 1; END';
		CREATE FUNCTION dynamic(q text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE q; END'`)
	output := p.Run(t, "check", "--json")
	assert.Contains(t, output, "dynamic() is not proven to be a read: it runs dynamic SQL")
	assert.NotContains(t, output, "proven()")
	assert.NotContains(t, output, "vouched_note()")
}
