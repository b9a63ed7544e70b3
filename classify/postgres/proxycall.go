package postgres

import (
	pgquery "github.com/pganalyze/pg_query_go/v6"

	"writegate/classify"
)

// proxyCall gives the verdict on a call of one of the proxy's own functions, or nil.
func proxyCall(sql string) *classify.Verdict {
	return classify.CallVerdict(sql, Tokens(sql), func(literal classify.Token) (string, bool) {
		// The server's own parser knows every kind of quote and escape.
		tree, err := pgquery.Parse("SELECT " + sql[literal.Start:literal.End])
		if err != nil || len(tree.GetStmts()) != 1 {
			return "", false
		}
		targets := tree.GetStmts()[0].GetStmt().GetSelectStmt().GetTargetList()
		if len(targets) != 1 {
			return "", false
		}
		value := targets[0].GetResTarget().GetVal().GetAConst().GetSval()
		return value.GetSval(), value != nil
	})
}
