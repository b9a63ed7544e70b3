package stories

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/harm"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/test/lab"
)

// approvedPlan has a plan approved, and gives its id.
func approvedPlan(t *testing.T, p *lab.Proxy, statements ...string) string {
	t.Helper()
	id := p.Connect(t).Query(t, "SELECT writegate.request($1, $2)", "a change", strings.Join(statements, ";\n"))[0][0]
	p.Approve(t, id)
	return id
}

// batching connects so that one text may have several statements.
func batching(t *testing.T, p *lab.Proxy, dialect classify.Dialect) *lab.Session {
	return lab.Connect(t, lab.WithQuery(p.URL(lab.Agent), lab.Pick(dialect, "default_query_exec_mode=simple_protocol", "multiStatements=true")))
}

func TestPlanRunsEachStatementOnce(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		const (
			create = "CREATE TABLE coupons (id int PRIMARY KEY, code varchar(20))"
			insert = "INSERT INTO coupons VALUES (1, 'it''s')"
			update = "UPDATE orders SET total = total + 1 WHERE id <= 3"
			drop   = "ALTER TABLE customers DROP COLUMN email"
		)
		agent := batching(t, p, dialect)
		id := agent.Query(t, "SELECT writegate.request($1, $2)", "coupons", strings.Join([]string{"BEGIN", create, insert, update, drop, "COMMIT"}, ";"))[0][0]
		card := p.Card(t)
		require.NotEmpty(t, card.Summary.Dangers)
		assert.Equal(t, activity.Danger{First: 5, Last: 5, Kind: harm.LosesData, Text: "ALTER TABLE customers: drops a column"}, card.Summary.Dangers[0])
		assert.EqualValues(t, 3, *card.Statements[3].Impact.Rows)
		assert.Contains(t, p.Run(t, "show", id), "bookkeeping")
		agent.Go(create).Denied(t, engine.Locked)
		p.Approve(t, id)

		agent.Exec(t, strings.ToLower(create)+" /* first */;\n"+insert)
		agent.Exec(t, "BEGIN")
		agent.Exec(t, update)
		boundAsks(t, p, p.Connect(t).Go(update))
		agent.Exec(t, "ROLLBACK")
		assert.EqualValues(t, 3, p.Connect(t).Exec(t, update), "what was rolled back may run again")
		entry := p.AwaitOutcome(t, update, activity.Committed)
		assert.Equal(t, []any{id, "plan:" + id, 4}, []any{entry.Plan, entry.DecidedBy, entry.Statements[0].PlanStatement})
		boundAsks(t, p, p.Connect(t).Go(update))
		boundAsks(t, p, agent.Go(drop+"; "+lab.InsertNote))

		p.Kill()
		require.NoError(t, p.Launch())
		boundAsks(t, p, p.Connect(t).Go(insert))
		p.Connect(t).Exec(t, drop)
		p.Lock(t)
		assert.Equal(t, "succeeded", p.Connect(t).Query(t, "SELECT writegate.wait($1)", id)[0][0])
	})
}

func TestPlanStatementRunsOnceAmongManySessions(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		approvedPlan(t, p, lab.InsertNote, lab.InsertNote)
		var calls []*lab.Call
		for _, session := range []*lab.Session{p.Connect(t), p.Connect(t), p.Connect(t), p.Connect(t), p.Connect(t)} {
			calls = append(calls, session.Go(lab.InsertNote))
		}
		lab.Until(t, "all but the one that waits on a card to end", func() bool {
			ended := 0
			for _, call := range calls {
				if call.Done() {
					ended++
				}
			}
			return ended == len(calls)-1
		})
		p.Card(t)
		assert.Len(t, p.Notes(t), 2)
	})
}

func TestPlanHoldsToWhatItsCardShowed(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		const sweep, drop = "DELETE FROM notes WHERE body = 'old'", "DROP TABLE spare"
		impactAddNotes(t, p, 5)
		p.DB.Exec(t, "CREATE TABLE spare (id int)")
		approvedPlan(t, p, sweep, drop, "UPDATE orders SET status = 'void' WHERE id = 1")
		impactAddNotes(t, p, 50)
		p.DB.Exec(t, "INSERT INTO spare SELECT id FROM notes")
		for _, sql := range []string{sweep, drop} {
			p.Connect(t).Go(sql).Denied(t, engine.Rejected)
			boundAsks(t, p, p.Connect(t).Go(sql))
		}
		assert.Len(t, p.Notes(t), 55)

		elsewhere := lab.Pick(dialect, "SET search_path = pg_catalog, public", "USE information_schema")
		boundAsks(t, p, batching(t, p, dialect).Go(elsewhere+"; UPDATE orders SET status = 'void' WHERE id = 1"))
		agent := p.Connect(t)
		agent.Exec(t, elsewhere)
		boundAsks(t, p, agent.Go("UPDATE orders SET status = 'void' WHERE id = 1"))
	})
}

func TestPlanEndsWithALockOrARevocation(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		agent := p.Connect(t)
		for _, end := range []func(id string){
			func(string) { p.Lock(t) },
			func(string) { p.Run(t, "lock", lab.Connection, "--agent", lab.Agent) },
			func(id string) { p.Run(t, "revoke", id[:6]) },
		} {
			p.Lock(t)
			p.Unlock(t, "--agent", lab.Agent)
			id := approvedPlan(t, p, lab.InsertNote)
			assert.Contains(t, p.Run(t, "status"), "writegate revoke "+id)
			assert.Contains(t, agent.Query(t, "SHOW writegate.status")[0][6], id)
			assert.EqualValues(t, 1, p.Metric(t, "writegate_grants", `agent="coder"`, `grant="plan"`))
			end(id)
			p.Unlock(t)
			assert.Equal(t, "withdrawn", agent.Query(t, "SELECT writegate.wait($1)", id)[0][0])
			boundAsks(t, p, agent.Go(lab.InsertNote))
		}
	})
}

func TestPlanTakesThePlaceOfAnEarlierCard(t *testing.T) {
	p := lab.Start(t, classify.Postgres, lab.Set("approvals.hold", "1s"))
	p.Unlock(t)
	agent := p.Connect(t)
	agent.Go(lab.InsertNote).Denied(t, engine.StillWaiting)
	approvedPlan(t, p, lab.InsertNote)
	agent.Exec(t, lab.InsertNote)
	assert.Empty(t, p.Pending(t))
}

func TestPlanKeepsItsSecretsOffTheRecord(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.DB.Exec(t, "CREATE TABLE users (id int PRIMARY KEY, password varchar(40))")
		const insert = "INSERT INTO users (id, password) VALUES (1, 'hunter2-secret')"
		agent := batching(t, p, dialect)
		agent.Go("SELECT writegate.request($1, $2)", "a user", lab.Pick(dialect, "CREATE USER u PASSWORD 'hunter2-secret'", "CREATE USER u IDENTIFIED BY 'hunter2-secret'")).
			Denied(t, engine.Rejected)
		approvedPlan(t, p, insert)
		boundAsks(t, p, agent.Go(strings.Replace(insert, "hunter2", "hunter3", 1)))
		agent.Exec(t, insert)
		p.Stop(t)
		assert.NotContains(t, stateFiles(t, p), "hunter2")
	})
}

func TestPlanCoversAMigrationToolsBooks(t *testing.T) {
	covered := map[classify.Dialect][]string{
		classify.Postgres: {
			`SELECT pg_advisory_lock(1486364155)`, `SELECT pg_try_advisory_lock(-5) AS locked`,
			`CREATE TABLE IF NOT EXISTS "public"."schema_migrations" (version bigint not null primary key, dirty boolean not null)`,
			`TRUNCATE "public"."schema_migrations"`, `INSERT INTO "public"."schema_migrations" (version, dirty) VALUES (1, true)`,
			`CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL, CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num))`,
			`UPDATE alembic_version SET version_num='b' WHERE alembic_version.version_num = 'a'`,
			`CREATE TABLE "django_migrations" ("id" bigint NOT NULL PRIMARY KEY GENERATED BY DEFAULT AS IDENTITY, "app" varchar(255) NOT NULL)`,
			`INSERT INTO "django_migrations" ("app") VALUES ('shop') RETURNING "django_migrations"."id"`,
			`INSERT INTO "auth_permission" ("name") SELECT * FROM UNNEST(('{a,b}')::varchar[]) RETURNING "auth_permission"."id"`,
			`create table "knex_migrations_lock" ("index" serial primary key, "is_locked" integer)`,
			`insert into "knex_migrations_lock" ("is_locked") select 0 where not exists (select * from "knex_migrations_lock")`,
			`select * from "knex_migrations_lock" for update`, `CREATE SCHEMA IF NOT EXISTS "drizzle"`,
			`CREATE TABLE IF NOT EXISTS "drizzle"."__drizzle_migrations" (id SERIAL PRIMARY KEY, hash text NOT NULL, created_at bigint)`,
			`CREATE TABLE goose_db_version (id integer PRIMARY KEY GENERATED BY DEFAULT AS IDENTITY, tstamp timestamp NOT NULL DEFAULT now())`,
			`CREATE TABLE "public"."flyway_schema_history" ("installed_rank" INT NOT NULL, "success" BOOLEAN NOT NULL)`,
			`ALTER TABLE "public"."flyway_schema_history" ADD CONSTRAINT "flyway_schema_history_pk" PRIMARY KEY ("installed_rank")`,
			`CREATE INDEX "flyway_schema_history_s_idx" ON "public"."flyway_schema_history" ("success")`,
		},
		classify.MySQL: {
			"SELECT GET_LOCK('1486364155', 10)", "CREATE TABLE `schema_migrations` (version bigint not null primary key, dirty boolean not null)",
			"DELETE FROM `schema_migrations`", "INSERT INTO `schema_migrations` (version, dirty) VALUES (1, true)",
			"create table `knex_migrations_lock` (`index` int unsigned not null auto_increment primary key, `is_locked` int) ENGINE=InnoDB",
			"select * from `knex_migrations_lock` for update", "update `knex_migrations_lock` set `is_locked` = 1 where `is_locked` = 0",
			"CREATE TABLE _prisma_migrations (id VARCHAR(36) PRIMARY KEY NOT NULL, started_at DATETIME(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3))",
			"INSERT INTO `auth_permission` (`name`) VALUES ('a'), ('b')",
		},
	}
	asking := map[classify.Dialect][]string{
		classify.Postgres: {
			`WITH gone AS (DELETE FROM notes) INSERT INTO schema_migrations VALUES (2, true)`, `TRUNCATE schema_migrations, notes`,
			`TRUNCATE schema_migrations CASCADE`, `UPDATE schema_migrations SET version = setval('ticket_seq', 9)`,
			`SELECT pg_advisory_lock(1), nextval('ticket_seq')`, `SELECT pg_advisory_lock(nextval('ticket_seq'))`,
			`SELECT * FROM orders, knex_migrations_lock FOR UPDATE`, `CREATE TABLE knex_migrations () INHERITS (notes)`,
			`SELECT * FROM knex_migrations_lock WHERE EXISTS (SELECT 1 FROM orders FOR UPDATE) FOR UPDATE`,
			`SELECT * INTO copied FROM knex_migrations_lock`, `CREATE SCHEMA IF NOT EXISTS other`, `CREATE TABLE "Knex_migrations" (id int)`,
		},
		classify.MySQL: {
			"DELETE notes FROM notes, schema_migrations", "UPDATE schema_migrations, notes SET body = 'x'", "DELETE FROM other.schema_migrations",
			"CREATE TABLE knex_migrations (id int) ENGINE=MyISAM", "CREATE OR REPLACE TABLE schema_migrations (id int)",
			"SELECT * FROM orders, knex_migrations_lock FOR UPDATE", "REPLACE INTO auth_permission (id) VALUES (1)",
			"CREATE TABLE knex_migrations (id int) ENGINE=InnoDB ENGINE=MyISAM",
		},
	}
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.DB.Exec(t, "CREATE TABLE auth_permission (id serial PRIMARY KEY, name varchar(9))")
		p.Unlock(t)
		agent := p.Connect(t)
		boundAsks(t, p, agent.Go(covered[dialect][0]))
		approvedPlan(t, p, lab.InsertNote)
		// stopped rejects any card, and reports whether the statement was kept from running.
		stopped := func(sql string) bool {
			call := agent.Go(sql)
			lab.Until(t, "an answer or a card", func() bool { return call.Done() || len(p.Pending(t)) > 0 })
			if !call.Done() {
				p.Reject(t, p.Card(t).ID)
			}
			_, err := call.Wait(t)
			return err != nil && strings.Contains(err.Error(), engine.DenialPrefix)
		}
		for _, sql := range covered[dialect] {
			assert.False(t, stopped(sql), sql)
		}
		for _, sql := range append(asking[dialect], "DROP TABLE schema_migrations", "ALTER TABLE schema_migrations RENAME TO other",
			"DELETE FROM auth_permission", "INSERT INTO schema_migrations VALUES (add_note('x'), true)") {
			assert.True(t, stopped(sql), sql)
		}
	})
}
