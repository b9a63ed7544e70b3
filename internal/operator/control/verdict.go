package control

import "writegate/classify"

// Verdict is a classifier's verdict as the API and `classify --json` give it.
type Verdict struct {
	Kind       classify.Kind `json:"kind"`
	Reason     string        `json:"reason"`
	Statements []Statement   `json:"statements"`
	// Error says why no mode would run the text, and Position where, in characters from 1.
	Error    string `json:"error,omitempty"`
	Position int    `json:"position,omitempty"`
}

// Statement is the verdict on one statement.
type Statement struct {
	SQL    string        `json:"sql"`
	Kind   classify.Kind `json:"kind"`
	Tool   string        `json:"tool"`
	Reason string        `json:"reason"`
	Tables []string      `json:"tables,omitempty"`
	// NoWhere marks an UPDATE or DELETE with no WHERE that mentions a column.
	NoWhere bool `json:"sweeping,omitempty"`
}

// Explain pairs a verdict with the text that it was given for.
func Explain(sql string, verdict *classify.Verdict) Verdict {
	explained := Verdict{Kind: verdict.Kind, Reason: verdict.Reason, Statements: []Statement{}}
	if fault := verdict.Fault; fault != nil {
		explained.Error, explained.Position = fault.Message, fault.Position
	}
	for i := range verdict.Statements {
		s := &verdict.Statements[i]
		explained.Statements = append(explained.Statements, Statement{
			SQL: verdict.Text(sql, i), Kind: s.Kind, Tool: s.Verb, Reason: s.Reason,
			Tables: s.Tables, NoWhere: s.Is(classify.NoWhere),
		})
	}
	return explained
}
