package activity

// TableChanges is what one statement did to the rows of one table. It is made from kept rows for an
// operator, and is never logged.
type TableChanges struct {
	Table string `json:"table"`
	// Statement counts from 1, and Outcome is that statement's.
	Statement int     `json:"statement"`
	Outcome   Outcome `json:"outcome,omitempty"`
	Sample
	// Keys has the key of each of Rows.
	Keys []string `json:"keys"`
	// Omitted is how many more rows it changed.
	Omitted int `json:"omitted,omitempty"`
}
