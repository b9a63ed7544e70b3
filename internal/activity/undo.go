package activity

import "time"

// Undoable says whether a write can be taken back. On a card it is a forecast.
type Undoable struct {
	Possible bool `json:"possible"`
	// Why is the reason that it cannot.
	Why string `json:"why,omitempty"`
	// Until is when its rows expire. A card has none.
	Until *time.Time `json:"until,omitempty"`
}

// Undo is what an undo was asked to do, and what it found. It holds no value of any row.
type Undo struct {
	// Of is the request that the operator named.
	Of          string `json:"of"`
	AskedBy     string `json:"asked_by"`
	Transaction bool   `json:"transaction,omitempty"`
	SkipChanged bool   `json:"skip_changed,omitempty"`
	// Skipped is how many rows it leaves as they are, because they have changed since.
	Skipped int64 `json:"skipped,omitempty"`
}

// Conflict is a row that has changed since the write that an undo takes back.
type Conflict struct {
	Table string `json:"table"`
	Key   string `json:"key"`
	Why   string `json:"why"`
}
