// Package activity says what an entry of the record is: a request in one state, or an operator's action.
// It does no I/O.
package activity

import (
	"fmt"
	"slices"
	"time"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/impact/capture"
)

// Status is where a request stands.
type Status string

// The statuses.
const (
	Pending Status = "pending"
	// Approved is a request that an operator has permitted, and that has not started.
	Approved  Status = "approved"
	Running   Status = "running"
	Succeeded Status = "succeeded"
	Failed    Status = "failed"
	Refused   Status = "refused"
	Rejected  Status = "rejected"
	Expired   Status = "expired"
	Withdrawn Status = "withdrawn"
	// Unknown is a request that was sent, and whose outcome was never seen.
	Unknown Status = "unknown"
)

// Statuses lists every status.
func Statuses() []Status {
	return []Status{Pending, Approved, Running, Succeeded, Failed, Refused, Rejected, Expired, Withdrawn, Unknown}
}

// ParseStatus reads a status's name.
func ParseStatus(name string) (Status, error) {
	if !slices.Contains(Statuses(), Status(name)) {
		return "", fmt.Errorf("%q is not a status; use one of %v", name, Statuses())
	}
	return Status(name), nil
}

// StatusOf gives the status of a request that was sent to the database.
func StatusOf(outcome *engine.Result) Status {
	switch {
	case outcome.Unseen:
		return Unknown
	case outcome.Error != "":
		return Failed
	}
	return Succeeded
}

// HiddenValue stands for a value bound to a statement that holds a password.
const HiddenValue = "***"

// Entry is a request in one state, or an operator's action. A pending entry is a card.
type Entry struct {
	ID         string        `json:"id"`
	Time       time.Time     `json:"time"`
	Connection string        `json:"connection"`
	Agent      string        `json:"agent"`
	Kind       classify.Kind `json:"kind"`
	// Tool is the SQL verb, or the operator's command.
	Tool       string      `json:"tool"`
	Status     Status      `json:"status"`
	Outcome    Outcome     `json:"outcome,omitempty"`
	Statements []Statement `json:"statements"`
	Rows       *int64      `json:"rows"`
	DurationMS float64     `json:"duration_ms"`
	Error      string      `json:"error"`
	// DecidedBy is an operator's name, "mode:" and a mode, "rule:always-allow", or "plan:" or "session:" and the id
	// of the approved request.
	DecidedBy string     `json:"decided_by"`
	DecidedAt *time.Time `json:"decided_at"`
	// Reason is the operator's reason if one was given, and KindReason otherwise.
	Reason string `json:"reason"`
	// Speaker and Tokens are the agent's own claim.
	Speaker string `json:"speaker"`
	Tokens  *int64 `json:"tokens"`

	// Action marks an operator's action, which Reason describes and DecidedBy took.
	Action bool `json:"action,omitempty"`
	// Purpose is the agent's own account of why it asks.
	Purpose string `json:"purpose,omitempty"`
	// Access marks an agent's request for access, whose Statements are its plan.
	Access *Access `json:"access,omitempty"`
	// Plan is the id of the plan that let the request run.
	Plan string `json:"plan,omitempty"`

	KindReason string           `json:"kind_reason,omitempty"`
	Dialect    classify.Dialect `json:"dialect,omitempty"`
	Session    uint64           `json:"session,omitempty"`
	Client     string           `json:"client,omitempty"`
	Database   string           `json:"database,omitempty"`
	SearchPath string           `json:"search_path,omitempty"`
	Tables     []string         `json:"tables,omitempty"`
	Warnings   []string         `json:"warnings,omitempty"`
	Deadline   *time.Time       `json:"deadline,omitempty"`
	// HeldUntil is set while a call waits on the card, and says when that call is told to send the request
	// again. Without it, an approval runs when the agent next sends the request.
	HeldUntil *time.Time `json:"held_until,omitempty"`
	// Repeats is the id of the same write, if that ran in the last few minutes. A warning says so too.
	Repeats string `json:"repeats,omitempty"`
	// Revision counts the versions of a card, from 1. Votes are the approvals that it has had.
	Revision int    `json:"revision,omitempty"`
	Votes    []Vote `json:"votes,omitempty"`
	// Approvers is set on a card that needs several votes, and Proposal on one that a voter has changed.
	Approvers int       `json:"approvers,omitempty"`
	Proposal  *Proposal `json:"proposal,omitempty"`
	// EndsWithLock says that Deadline is when the connection locks again, which is before the card would expire.
	EndsWithLock bool `json:"ends_with_lock,omitempty"`
	// Summary is made from Statements for operators, and is not stored.
	Summary *Summary `json:"summary,omitempty"`
	// Editable is the text that an edit replaces. Only a card that can be edited has it.
	Editable string `json:"editable,omitempty"`
	// Rules are the statements that "always allow" would store. Only a card that can be
	// always-allowed has them.
	Rules       []string     `json:"rules,omitempty"`
	Transaction *Transaction `json:"transaction,omitempty"`
	// TransactionID is the id of the first write of the same transaction, on each later one.
	TransactionID string `json:"transaction_id,omitempty"`
	// Undoable is set on a write. UndoneBy is the undo that took it back.
	Undoable *Undoable `json:"undoable,omitempty"`
	UndoneBy string    `json:"undone_by,omitempty"`
	// Undo is set on an undo, and Undoes has the writes that it takes back, oldest first.
	Undo   *Undo    `json:"undo,omitempty"`
	Undoes []string `json:"undoes,omitempty"`
	// Committed is set when the outcome is committed or rolled back.
	Committed *bool `json:"committed,omitempty"`
	// Original is what the agent sent, when Statements is an operator's edit.
	Original []Statement `json:"original,omitempty"`
	// MaxRows is the bound that the write was held to, or on a card the one that an approval would set.
	MaxRows *int64 `json:"max_rows,omitempty"`
	// Bound states the bound in words, or that there is none and why.
	Bound string `json:"bound,omitempty"`
	// Counting says that a card's preview has not ended, so its numbers and its bound may yet change.
	Counting bool          `json:"counting,omitempty"`
	Output   *engine.Table `json:"output,omitempty"`
	// RowWarnings are those of a card's Warnings that give values from the database.
	RowWarnings []string `json:"-"`
	// RowsHidden says that such values were left out, because the reader may not see them.
	RowsHidden bool `json:"rows_hidden,omitempty"`
	// Truncated marks a read or a refused request whose text or values were too long to keep whole.
	Truncated bool `json:"truncated,omitempty"`
}

// Statement is one execution in a request.
type Statement struct {
	SQL string `json:"sql"`
	// Params are the bound values as text; nil is NULL.
	Params []*string `json:"params"`
	// Body is the prepared text that an EXECUTE runs.
	Body   string  `json:"body,omitempty"`
	Impact *Impact `json:"impact,omitempty"`
	// Effect is set for each write of a request that was held.
	Effect *Effect `json:"effect,omitempty"`
	// PlanStatement is its number in the entry's Plan, from 1. It is 0 for a migration tool's bookkeeping.
	PlanStatement int `json:"plan_statement,omitempty"`
	// Outcome is set for a statement that was let write and was sent.
	Outcome Outcome `json:"outcome,omitempty"`
}

// Transaction is the open transaction that a request arrived in.
type Transaction struct {
	Began  time.Time      `json:"began"`
	Writes []EarlierWrite `json:"writes,omitempty"`
}

// EarlierWrite is a request that has written in the same transaction.
type EarlierWrite struct {
	ID   string `json:"id"`
	SQL  string `json:"sql"`
	Rows int64  `json:"rows"`
}

// Impact is what a statement would touch.
type Impact struct {
	// Rows is nil when there is neither a count nor an estimate; Note then says why.
	Rows *int64 `json:"rows"`
	// TotalRows is Rows with the rows that cascade, and Cascaded has those by table. TotalRows is nil
	// when Rows is, and for a schema change.
	TotalRows *int64      `json:"total_rows,omitempty"`
	Cascaded  []TableRows `json:"cascaded,omitempty"`
	// Keys are those of the rows that an exact count stands for. Only a request's terms store them.
	Keys capture.Keys `json:"-"`
	// Missing says that none of a schema change's tables exists.
	Missing bool `json:"-"`
	// Exact says that Rows is what the server would report, were the statement to run now.
	Exact bool `json:"exact"`
	// Estimate says that Rows is the planner's.
	Estimate bool   `json:"estimate,omitempty"`
	Note     string `json:"note,omitempty"`
	// Irreversible says that the table cannot roll back, so no bound is promised.
	Irreversible bool `json:"irreversible,omitempty"`
	// Unkept says why the rows will not be kept for an undo, if that is known beforehand.
	Unkept string `json:"unkept,omitempty"`
	// Sample is shown to operators only, and is never logged or sent in a notification.
	Sample   *Sample  `json:"sample,omitempty"`
	Triggers []string `json:"triggers,omitempty"`
	Cascades []string `json:"cascades,omitempty"`
	// Bytes, Dependents and Blocks describe the target of DROP, TRUNCATE or ALTER.
	Bytes      *int64   `json:"bytes,omitempty"`
	Dependents []string `json:"dependents,omitempty"`
	Blocks     string   `json:"blocks,omitempty"`
}

// TableRows is a number of rows in one table.
type TableRows struct {
	Table string `json:"table"`
	Rows  int64  `json:"rows"`
}

// Sample is a few affected rows.
type Sample struct {
	Columns []string `json:"columns"`
	Rows    []Change `json:"rows"`
	// OmittedColumns is how many of the table's columns the sample leaves out.
	OmittedColumns int `json:"omitted_columns,omitempty"`
}

// Change is one row, a cell for each column. An INSERT has no Before and a DELETE no After.
type Change struct {
	Before []*string `json:"before,omitempty"`
	After  []*string `json:"after,omitempty"`
}
