package mysql

import "writegate/classify"

// proxyCall gives the verdict on a call of one of the proxy's own functions, or nil.
func (c *Classifier) proxyCall(sql string, env classify.Env) *classify.Verdict {
	l := c.lexer(sql, env)
	return classify.CallVerdict(sql, l.tokens(), func(literal classify.Token) (string, bool) {
		if literal.Kind != classify.String || !isQuote(sql[literal.Start]) {
			return "", false
		}
		return l.charset.decode(l.content(Token{Kind: String, Start: literal.Start, End: literal.End})), true
	})
}
