package impact

import "iter"

func (postgresDialect) tokens(string) iter.Seq[token] { return func(func(token) bool) {} }
func (*mysqlDialect) tokens(string) iter.Seq[token]   { return func(func(token) bool) {} }
