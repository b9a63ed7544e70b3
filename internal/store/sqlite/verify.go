package sqlite

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/store"
	"writegate/internal/store/tables"
)

// maxNamed bounds the entries that Verify names.
const maxNamed = 20

// Agreement describes a store that agrees with its chain.
type Agreement struct {
	Checked int64 `json:"entries_checked"`
	// Older counts the entries from before the chain began, which archiving leaves.
	Older int64 `json:"entries_before_chain"`
}

// Verify checks each stored entry against its last record on the chain, and names the first few that differ.
// It compares a snapshot with the records that the snapshot has taken in, so a proxy may be running.
func Verify(ctx context.Context, stateDir string) (Agreement, error) {
	dir, err := os.MkdirTemp("", "writegate-")
	if err != nil {
		return Agreement{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, FileName)
	if err := snapshot(ctx, path, filepath.Join(stateDir, FileName)); err != nil {
		return Agreement{}, err
	}
	d, err := connect(path)
	if err != nil {
		return Agreement{}, err
	}
	defer func() { _ = d.close() }()
	if err := migrate(ctx, d.writer); err != nil {
		return Agreement{}, failed(err)
	}

	if err := indexOlder(ctx, d.writer, slog.New(slog.DiscardHandler)); err != nil {
		return Agreement{}, failed(err)
	}

	var upTo uint64
	var integrity string
	if err := d.readers.QueryRowContext(ctx, "SELECT seq, (SELECT * FROM pragma_integrity_check(1)) FROM trail").Scan(&upTo, &integrity); err != nil {
		return Agreement{}, failed(err)
	}
	if integrity != "ok" {
		return Agreement{}, fmt.Errorf("%s is damaged: %q", FileName, integrity)
	}
	c := comparison{chain: map[string]*fingerprint{}}
	if err := c.readChain(ctx, stateDir, upTo); err != nil {
		return Agreement{}, err
	}
	if err := c.readStore(ctx, d.readers); err != nil {
		return Agreement{}, failed(err)
	}
	for _, id := range slices.Sorted(maps.Keys(c.chain)) {
		c.fail(id, "is on the chain, and missing from the store")
	}
	if c.failures > 0 {
		return c.Agreement, errors.Join(append(c.named, fmt.Errorf(
			"entries on which %s and the chain disagree: %d; stop the proxy and move %[1]s* away, and it is rebuilt from %[3]s",
			FileName, c.failures, audit.ChainFile))...)
	}
	return c.Agreement, nil
}

type digest [sha256.Size]byte

// fingerprint stands for an entry. The digest of a text is zero if the text is on an archived chain.
type fingerprint struct{ state, statements, original digest }

func fingerprintOf(entry activity.Entry) (*fingerprint, error) {
	f := &fingerprint{statements: sha256.Sum256(store.EncodeText(entry.Statements)), original: sha256.Sum256(store.EncodeText(entry.Original))}
	entry.Statements, entry.Original = activity.WithoutText(entry.Statements), activity.WithoutText(entry.Original)
	entry.Warnings = slices.DeleteFunc(entry.Warnings, func(warning string) bool { return warning == textNotFound })
	entry.DeriveOutcome()
	if entry.Status == activity.Pending || entry.Status == activity.Approved {
		// The chain gets a waiting request's impact, bound, undo forecast and approval only with its next record.
		entry.Status, entry.DecidedBy, entry.DecidedAt, entry.Reason, entry.Votes = activity.Pending, "", nil, "", nil
		entry.Revision, entry.MaxRows, entry.Bound, entry.Counting, entry.Undoable = 0, nil, "", false, nil
		for i := range entry.Statements {
			entry.Statements[i].Impact = nil
		}
	}
	state, err := activity.Marshal(&entry)
	f.state = sha256.Sum256(state)
	return f, err
}

func (f *fingerprint) vouchesFor(stored *fingerprint) bool {
	return f.state == stored.state && (f.statements == digest{} || f.statements == stored.statements) &&
		(f.original == digest{} || f.original == stored.original)
}

type comparison struct {
	Agreement
	// chain has the entries that have not yet been found in the store.
	chain map[string]*fingerprint
	// began is when the chain's first record was logged, or zero if it has none.
	began    time.Time
	failures int
	named    []error
}

func (c *comparison) fail(id, why string) {
	if c.failures++; c.failures <= maxNamed {
		c.named = append(c.named, fmt.Errorf("%s: entry %q %s", FileName, id, why))
	}
}

func (c *comparison) readChain(ctx context.Context, stateDir string, upTo uint64) error {
	errFarEnough := errors.New("the store has no later record")
	err := audit.Replay(stateDir, 0, func(record *audit.Record) error {
		if c.began.IsZero() {
			c.began = record.Logged
		}
		if record.Seq > upTo {
			return errFarEnough
		}
		f, err := fingerprintOf(record.Entry)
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

func (c *comparison) readStore(ctx context.Context, db *sql.DB) error {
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
		case recorded == nil && (c.began.IsZero() || columns.micros <= c.began.UnixMicro()):
			c.Older++
		case recorded == nil:
			c.fail(id, "is in the store, and not on the chain")
		case !agrees(ctx, db, recorded, columns, body):
			c.fail(id, "differs from its record on the chain")
		default:
			c.Checked++
		}
	}
	return rows.Err()
}

func agrees(ctx context.Context, db *sql.DB, recorded *fingerprint, columns searched, body []byte) bool {
	var head approvals.Request
	if json.Unmarshal(body, &head) != nil ||
		columns != (searched{head.Time.UnixMicro(), head.Connection, head.Agent, head.Kind.String(), string(head.Status), string(head.Outcome)}) {
		return false
	}
	request, err := tables.WithText(ctx, db, &head)
	if err != nil {
		return false
	}
	stored, err := fingerprintOf(request.Entry)
	return err == nil && recorded.vouchesFor(stored) && tables.HasTerms(ctx, db, &head.Entry)
}
