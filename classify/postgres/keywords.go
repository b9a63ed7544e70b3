package postgres

// keywordSince gives the major version in which each of these words stopped being an ordinary name.
// The parser knows them all, so for an older server it gets them quoted: there json_value(a, b)
// calls a function of the database's own, and system_user may be a view.
var keywordSince = map[string]int{
	"json": 16, "json_array": 16, "json_arrayagg": 16, "json_object": 16, "json_objectagg": 16, "system_user": 16,
	"json_exists": 17, "json_query": 17, "json_scalar": 17, "json_serialize": 17, "json_table": 17, "json_value": 17,
	"merge_action": 17,
}

// quoteNewKeyword is given the token that the lexer has just passed, and its word in lower case.
func (s *splitter) quoteNewKeyword(t token, word []byte) {
	if s.major == 0 || s.major >= grammarVersion {
		return
	}
	since := keywordSince[string(word)]
	// Version 16 has IS JSON and FORMAT JSON, but json(...) is still a call.
	if ahead := s.lexer; s.major < since || since > 0 && string(word) == "json" && ahead.next().text == "(" {
		s.piece.cuts = append(s.piece.cuts, cut{t.start, t.end, ` "` + string(word) + `" `})
	}
}
