package catalog

import (
	"context"
	"fmt"
	"strings"

	"writegate/internal/config"
)

// maxProbedTables bounds the tables with row security that are tried for a row.
const maxProbedTables = 20

// postgresRights is the row of sql/rights.sql. Its names are quoted for SQL.
type postgresRights struct {
	// Login is the account, and Role what it acts as.
	Login, Role string
	Standby     bool
	// Monitors are the roles, granted to Role, that let it see the SQL of every session.
	Monitors []string
	// Schemas are those with tables, and Readable counts the tables that the account can read.
	Schemas  []string
	Readable int
	// Secured are the readable tables whose row security applies to the account.
	Secured []struct {
		Name           string
		Policy, Filled bool
	}
	// Owner owns the tables of a schema in which the account would create tables under its own name.
	Owner       string
	OwnerMember bool
	Routines    []routine
}

func checkPostgresAccount(ctx context.Context, upstream config.Upstream, needs Needs) ([]Problem, error) {
	session := &postgresSession{upstream: upstream}
	defer session.close()
	var rows []postgresRights
	if err := session.read(ctx, func() error { return session.selectInto(ctx, &rows, "rights") }); err != nil {
		return nil, err
	}
	r := &rows[0]
	problems := append(r.tableProblems(), r.rowProblems(ctx, session)...)
	if r.Owner != "" {
		problems = append(problems, r.migrationProblem())
	}
	if len(r.Monitors) > 0 {
		problems = append(problems, Problem{Message: exposureMessage, SQL: []string{"REVOKE " + strings.Join(r.Monitors, ", ") + " FROM " + r.Role + ";"}})
	}
	if needs.Monitors && r.Standby {
		problems = append(problems, Problem{Message: "the server is a standby, so reads work and no write can run; for writes, name the primary in the URL"})
	}
	return append(problems, unknownFunctions(needs.Functions, r.Routines)...), nil
}

func (r *postgresRights) tableProblems() []Problem {
	if r.Readable > 0 {
		return nil
	}
	if len(r.Schemas) == 0 {
		return []Problem{{Message: "the database has no tables; make sure that the URL names the right one"}}
	}
	problem := Problem{Fatal: true, Message: noTableMessage}
	for _, schema := range r.Schemas {
		problem.SQL = append(problem.SQL, fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s;", schema, r.Role),
			fmt.Sprintf("GRANT SELECT ON ALL TABLES IN SCHEMA %s TO %s;", schema, r.Role))
	}
	return []Problem{problem}
}

func (r *postgresRights) rowProblems(ctx context.Context, session *postgresSession) (problems []Problem) {
	probed := 0
	for _, table := range r.Secured {
		if table.Policy {
			if !table.Filled || probed == maxProbedTables {
				continue
			}
			probed++
			if !session.seesNoRow(ctx, table.Name) {
				continue
			}
		}
		problems = append(problems, Problem{
			Message: fmt.Sprintf("the account sees no rows of %s, because of row security, so agents would take it for empty; if they may see every row, add a policy", table.Name),
			SQL:     []string{fmt.Sprintf("CREATE POLICY %s ON %s FOR SELECT TO %[1]s USING (true);", r.Role, table.Name)},
		})
	}
	return problems
}

// seesNoRow reports false after an error, since an agent would get that error too and not be misled.
func (s *postgresSession) seesNoRow(ctx context.Context, table string) (none bool) {
	_ = s.read(ctx, func() error {
		if err := s.exec(ctx, "SET LOCAL search_path TO DEFAULT; SET LOCAL statement_timeout = '1s'"); err != nil {
			return err
		}
		result := s.conn.ExecParams(ctx, "SELECT 1 FROM "+table+" LIMIT 1", nil, nil, nil, nil).Read()
		none = result.Err == nil && len(result.Rows) == 0
		return result.Err
	})
	return none
}

func (r *postgresRights) migrationProblem() Problem {
	problem := Problem{Message: fmt.Sprintf("a table that a migration creates would belong to %s and not to %s, so the application could not read it", r.Role, r.Owner)}
	if !r.OwnerMember {
		problem.SQL = []string{fmt.Sprintf("GRANT %s TO %s;", r.Owner, r.Login)}
	}
	problem.SQL = append(problem.SQL, fmt.Sprintf("ALTER ROLE %s SET role = %s;", r.Login, r.Owner))
	return problem
}
