package console

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"unicode/utf16"

	"writegate/classify"
	"writegate/classify/highlight"
)

const (
	maxHighlightBytes = 64 << 20
	// colouredBytes covers the first block of a text, which is all that the page colours.
	colouredBytes = 32 << 10
	maxVerbLength = 20
)

var keywords = strings.Fields(`ADD ALL ALTER ANALYZE AND ANY AS ASC BEGIN BETWEEN BY CALL CASCADE CASE CHECK COLUMN COMMIT
	CONCURRENTLY CONFLICT CONSTRAINT COPY CREATE CROSS DATA DATABASE DEFAULT DELETE DESC DISTINCT DO DROP DUPLICATE ELSE END
	EXCEPT EXECUTE EXISTS EXPLAIN EXTENSION FALSE FETCH FOR FOREIGN FROM FULL FUNCTION GRANT GROUP HAVING IF IGNORE ILIKE IN
	INDEX INFILE INNER INSERT INTERSECT INTERVAL INTO IS JOIN KEY LEFT LIKE LIMIT LOAD LOCAL LOCK MATCHED MERGE NOT NOTHING
	NULL OFFSET ON ONLY OR ORDER OUTER PREPARE PRIMARY PROCEDURE REFERENCES REINDEX RENAME REPLACE RESTRICT RETURNING REVOKE
	RIGHT ROLE ROLLBACK SAVEPOINT SCHEMA SELECT SEQUENCE SET SHOW TABLE THEN TO TRIGGER TRUE TRUNCATE UNION UNIQUE UPDATE
	USER USING VACUUM VALUES VIEW WHEN WHERE WITH`)

var spanTypes = map[classify.TokenKind]string{
	classify.Comment: "comment", classify.String: "string", classify.Name: "name",
	classify.Number: "number", classify.Placeholder: "parameter",
}

// span is a coloured part of a text. It counts UTF-16 units, as JavaScript does.
type span struct {
	Type  string `json:"type"`
	Start int    `json:"start"`
	End   int    `json:"end"`
}

// readTexts answers a logged-in page with what read makes of each text that it sends.
func readTexts[T any](logins *logins, read func(classify.Dialect, string) T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, err := logins.operator(r); err != nil {
			refuseWith(w, err)
			return
		}
		var body struct {
			Dialect classify.Dialect `json:"dialect"`
			Texts   []string         `json:"texts"`
		}
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxHighlightBytes)).Decode(&body); err != nil {
			refuse(w, http.StatusBadRequest, `the body must be {"dialect": "...", "texts": ["..."]}, of at most 64 MiB`)
			return
		}
		answers := make([]T, len(body.Texts))
		for i, text := range body.Texts {
			answers[i] = read(body.Dialect, text)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answers) // fails only when the browser has gone
	}
}

func spans(dialect classify.Dialect, sql string) []span {
	found := []span{}
	var counted, units int
	unitsTo := func(offset int) int {
		for _, r := range sql[counted:offset] {
			units += utf16.RuneLen(r)
		}
		counted = offset
		return units
	}
	for t := range highlight.Tokens(dialect, sql) {
		if t.Start >= colouredBytes {
			break
		}
		name := spanTypes[t.Kind]
		if t.Kind == classify.Word && slices.Contains(keywords, t.Word) {
			name = "keyword"
		}
		if name != "" {
			// The page marks a CR that is parted from its LF.
			end := t.Start + len(strings.TrimSuffix(sql[t.Start:t.End], "\r"))
			found = append(found, span{name, unitsTo(t.Start), unitsTo(end)})
		}
	}
	return found
}

// verb is the first word that is not in a comment.
func verb(dialect classify.Dialect, sql string) string {
	for t := range highlight.Tokens(dialect, sql) {
		if t.Kind == classify.Comment {
			continue
		}
		if t.Kind == classify.Word && len(t.Word) <= maxVerbLength && !strings.ContainsFunc(t.Word, func(r rune) bool { return r < 'A' || r > 'Z' }) {
			return t.Word
		}
		break
	}
	return "other"
}
