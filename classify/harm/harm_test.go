package harm

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify"
)

func TestSchemaChanges(t *testing.T) {
	both := map[string][]Kind{
		"/* c */ drop table orders":                             {LosesData},
		"TRUNCATE orders":                                       {LosesData},
		"ALTER TABLE s.t ADD a numeric(4, 2), DROP b":           {LosesData},
		"ALTER TABLE t DROP COLUMN IF EXISTS b":                 {LosesData},
		"ALTER TABLE t ADD CONSTRAINT c CHECK (a > 0)":          {Blocks},
		"ALTER TABLE t ADD a text DEFAULT ', DROP b'":           nil,
		"ALTER TABLE t ALTER a DROP DEFAULT":                    nil,
		"ALTER TABLE t DROP CONSTRAINT c":                       nil,
		"CREATE TABLE t (a int REFERENCES u ON DELETE CASCADE)": nil,
		"DROP VIEW v": nil,
		"ALTER TABLE": nil,
	}
	own := map[classify.Dialect]map[string][]Kind{
		classify.Postgres: {
			`ALTER TABLE ONLY "t" ALTER COLUMN type TYPE bigint, DROP key`: {LosesData, Rewrites},
			"ALTER TABLE t ALTER type SET NOT NULL":                        {Blocks},
			"ALTER TABLE t ADD a uuid DEFAULT (public.new_id())":           {Rewrites},
			"ALTER TABLE t ADD a timestamptz DEFAULT now()":                nil,
			"ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES u NOT VALID":     nil,
			"CREATE UNIQUE INDEX i ON t (a)":                               {Blocks},
			"CREATE INDEX CONCURRENTLY i ON t (a)":                         nil,
			"DROP TYPE mood CASCADE":                                       {LosesData},
			"VACUUM (FULL) t":                                              {Rewrites},
		},
		classify.MySQL: {
			"ALTER TABLE `t` MODIFY a bigint":   {Rewrites},
			"ALTER TABLE t DROP INDEX i":        nil,
			"ALTER TABLE t DROP PARTITION p":    {LosesData},
			"ALTER TABLE t /*!50000 DROP a */":  {Unknown},
			"CREATE OR REPLACE TABLE t (a int)": {LosesData},
			"CREATE INDEX i ON t (a)":           nil,
			"LOCK TABLES t WRITE":               {Blocks},
		},
	}
	for dialect, cases := range own {
		for _, cases := range []map[string][]Kind{both, cases} {
			for sql, want := range cases {
				var kinds []Kind
				for _, found := range Of(dialect, &classify.Statement{Kind: classify.Schema}, sql) {
					kinds = append(kinds, found.Kind)
				}
				assert.Equal(t, want, kinds, "%s: %s", dialect, sql)
			}
		}
	}
}

func TestEdits(t *testing.T) {
	edit := &classify.Statement{Kind: classify.Edit}
	assert.Equal(t, []Harm{DeletesRows}, Of(classify.Postgres, edit, "WITH d AS (DELETE FROM t WHERE a) INSERT INTO u VALUES (1)"))
	assert.Empty(t, Of(classify.MySQL, edit, `INSERT INTO t VALUES ('DELETE', 'it\'s')`))
	edit.Traits = classify.NoWhere
	assert.Equal(t, []Harm{{LosesData, "may change or delete every row"}}, Of(classify.MySQL, edit, "UPDATE t SET a = 1"))
}
