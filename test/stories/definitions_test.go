package stories

import (
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/test/lab"
)

func TestAStatementIsJudgedByWhatAProcedureHasJustDefined(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("connections.shop.read_functions", nil))
		const redefine = "CREATE OR REPLACE VIEW greeting AS SELECT concat(vouched_note('x')) AS word;"
		p.DB.Exec(t, "CREATE VIEW greeting AS SELECT concat('hello') AS word")
		p.DB.Exec(t, "CREATE PROCEDURE redefine() "+lab.Pick(dialect, "LANGUAGE plpgsql AS $$BEGIN "+redefine+" END$$", "BEGIN "+redefine+" END"))
		agent, other := p.Connect(t), p.Connect(t)
		require.Equal(t, "hello", other.Value(t, "SELECT word FROM greeting"))

		p.Unlock(t, "--mode", "full-access")
		agent.Exec(t, "CALL redefine()")
		p.Unlock(t, "--mode", "supervised")
		other.Go("SELECT word FROM greeting")
		require.Equal(t, classify.Unknown, p.Card(t).Kind)
	})
}

func TestRowsThatEarlierWritesLeftInTheStatisticsDoNotCountAgainstABound(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres, lab.Set("approvals.max_rows", 3))
	p.DB.Exec(t, `CREATE TABLE cause (n int); CREATE TABLE late (n int); CREATE TABLE effect (n int);
		CREATE FUNCTION spread() RETURNS trigger LANGUAGE plpgsql AS
			$$BEGIN INSERT INTO effect SELECT generate_series(1, NEW.n); RETURN NULL; END$$;
		CREATE TRIGGER spread AFTER INSERT ON cause FOR EACH ROW EXECUTE FUNCTION spread();
		CREATE CONSTRAINT TRIGGER spread AFTER INSERT ON late INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION spread()`)
	p.Unlock(t, "--mode", "full-access")
	agent := p.Connect(t)
	for _, earlier := range []string{"INSERT INTO late VALUES (2)", "INSERT INTO cause VALUES (2)", "CREATE TABLE made AS SELECT generate_series(1, 50) AS n"} {
		agent.Exec(t, earlier)
		agent.Exec(t, "INSERT INTO effect VALUES (1), (2), (3)")
	}
	agent.Exec(t, "INSERT INTO made VALUES (1)")
	agent.Go("INSERT INTO cause VALUES (3)").Denied(t, engine.Rejected)
	agent.Exec(t, "INSERT INTO effect VALUES (1), (2), (3)")
}
