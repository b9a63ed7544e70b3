package tables

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/store"
)

// TextNotFound is the warning on an entry that was rebuilt from a chain which lacks its SQL.
const TextNotFound = "its SQL was not found, because the log has been archived or altered"

// Agreement counts a store's entries by what a chain can say of them.
type Agreement struct {
	Checked int64 `json:"entries_checked"`
	// Older counts the entries from before the chain began, which archiving leaves.
	Older int64 `json:"entries_before_chain"`
	// Elsewhere counts the entries of a shared store that another proxy made or finished.
	Elsewhere int64 `json:"entries_of_other_proxies,omitempty"`
}

// Comparison checks each stored entry against its last record on a chain.
type Comparison struct {
	// Shared says that other proxies, each with a chain of its own, write to the store too.
	Shared bool

	Agreement
	// Differences has, by id, what is wrong with each entry on which the two disagree.
	Differences map[string]string

	// chain has the entries that have not yet been found in the store.
	chain map[string]*fingerprint
	// began is when the chain's first record was logged, or zero if it has none.
	began time.Time
}

// maxNamed bounds the entries that Named gives.
const maxNamed = 20

// Named gives the ids of the first few differences.
func (c *Comparison) Named() []string {
	return slices.Sorted(maps.Keys(c.Differences))[:min(len(c.Differences), maxNamed)]
}

type digest [sha256.Size]byte

// fingerprint stands for an entry. The digest of a text is zero if the text is on an archived chain.
type fingerprint struct {
	state, statements, original digest
	// origin is what no later state changes.
	origin digest
	stage  stage
}

// stage is how far a request has got. It never goes back.
type stage uint8

const (
	waiting stage = iota
	begun
	finished
	undone
)

func stageOf(entry *activity.Entry) stage {
	switch {
	case entry.Status == activity.Pending, entry.Status == activity.Approved:
		return waiting
	case entry.Status == activity.Running, entry.Outcome == activity.Uncommitted:
		return begun
	case entry.UndoneBy == "":
		return finished
	default:
		return undone
	}
}

func (c *Comparison) fingerprintOf(entry activity.Entry) (*fingerprint, error) {
	f := &fingerprint{statements: sha256.Sum256(store.EncodeText(entry.Statements)), original: sha256.Sum256(store.EncodeText(entry.Original))}
	entry.Statements, entry.Original = activity.WithoutText(entry.Statements), activity.WithoutText(entry.Original)
	entry.Warnings = slices.DeleteFunc(entry.Warnings, func(warning string) bool { return warning == TextNotFound })
	entry.DeriveOutcome()
	f.stage = stageOf(&entry)
	if f.stage == waiting {
		// The chain gets a waiting request's impact, bound, undo forecast and approval only with its next record.
		entry.Status, entry.DecidedBy, entry.DecidedAt, entry.Reason, entry.Votes = activity.Pending, "", nil, "", nil
		entry.Revision, entry.MaxRows, entry.Bound, entry.Counting, entry.Undoable = 0, nil, "", false, nil
		for i := range entry.Statements {
			entry.Statements[i].Impact = nil
		}
	}
	if c.Shared {
		entry.UndoneBy = "" // any proxy may undo a write
	}
	origin, _ := json.Marshal([]any{entry.Time.UnixMicro(), entry.Connection, entry.Agent}) // these always marshal
	state, err := activity.Marshal(&entry)
	f.origin, f.state = sha256.Sum256(origin), sha256.Sum256(state)
	return f, err
}

func (f *fingerprint) vouchesFor(stored *fingerprint) bool {
	return f.state == stored.state && f.stage <= stored.stage && (f.statements == digest{} || f.statements == stored.statements) &&
		(f.original == digest{} || f.original == stored.original)
}

// leadsTo reports whether another proxy may have made the stored state of an unfinished one. An operator's
// edit keeps what the agent sent as the original.
func (f *fingerprint) leadsTo(stored *fingerprint) bool {
	sameText := f.statements == digest{} || f.statements == stored.statements || f.stage == waiting && f.statements == stored.original
	return f.stage < finished && f.stage <= stored.stage && f.origin == stored.origin && sameText
}

// ReadChain takes in the records of a state directory's chain, up to the one numbered upTo.
func (c *Comparison) ReadChain(ctx context.Context, stateDir string, upTo uint64) error {
	c.chain, c.Differences = map[string]*fingerprint{}, map[string]string{}
	errFarEnough := errors.New("the store has no later record")
	err := audit.Replay(stateDir, 0, func(record *audit.Record) error {
		if c.began.IsZero() {
			c.began = record.Logged
		}
		if record.Seq > upTo {
			return errFarEnough
		}
		f, err := c.fingerprintOf(record.Entry)
		var earlier fingerprint
		if found := c.chain[record.Entry.ID]; found != nil {
			earlier = *found
		}
		if record.SameStatements {
			f.statements = earlier.statements
		}
		if record.SameOriginal {
			f.original = earlier.original
		}
		c.chain[record.Entry.ID] = f
		return errors.Join(err, ctx.Err())
	})
	if errors.Is(err, errFarEnough) {
		return nil
	}
	return err
}

// searched holds the columns that a filter goes by, which could hide an entry whose body is in order.
type searched struct {
	micros                                   int64
	connection, agent, kind, status, outcome string
}

// ReadStore compares the store with what ReadChain took in. It runs two queries on db at once.
func (c *Comparison) ReadStore(ctx context.Context, db Querier) error {
	rows, err := db.QueryContext(ctx, "SELECT id, time, connection, agent, kind, status, outcome, body FROM requests")
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var id string
		var columns searched
		var body []byte
		if err := rows.Scan(&id, &columns.micros, &columns.connection, &columns.agent, &columns.kind, &columns.status, &columns.outcome, &body); err != nil {
			return err
		}
		recorded := c.chain[id]
		delete(c.chain, id)
		switch {
		case recorded != nil:
			c.compare(id, recorded, c.stored(ctx, db, columns, body))
		case c.began.IsZero() || columns.micros <= c.began.UnixMicro():
			c.Older++
		case c.Shared:
			c.Elsewhere++
		default:
			c.Differences[id] = "is in the store, and not on the chain"
		}
	}
	for id := range c.chain {
		c.Differences[id] = "is on the chain, and missing from the store"
	}
	return rows.Err()
}

func (c *Comparison) compare(id string, recorded, stored *fingerprint) {
	switch {
	case stored != nil && recorded.vouchesFor(stored):
		c.Checked++
	case stored != nil && c.Shared && recorded.leadsTo(stored):
		c.Elsewhere++
	default:
		c.Differences[id] = "differs from its record on the chain"
	}
}

// stored gives nil for an entry that cannot be read, or that a search would miss.
func (c *Comparison) stored(ctx context.Context, db Querier, columns searched, body []byte) *fingerprint {
	var head approvals.Request
	if json.Unmarshal(body, &head) != nil ||
		columns != (searched{head.Time.UnixMicro(), head.Connection, head.Agent, head.Kind.String(), string(head.Status), string(head.Outcome)}) {
		return nil
	}
	request, err := WithText(ctx, db, &head)
	if err != nil {
		return nil
	}
	stored, err := c.fingerprintOf(request.Entry)
	if err != nil || !HasTerms(ctx, db, &head.Entry) {
		return nil
	}
	return stored
}
