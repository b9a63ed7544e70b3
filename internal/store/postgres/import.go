package postgres

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/config"
	"writegate/internal/store/accessfile"
	"writegate/internal/store/tables"
)

// An import sends so many rows in a statement, or so many bytes.
const (
	importRows  = 500
	importBytes = 8 << 20
)

// Imported counts what an import has added.
type Imported struct {
	Requests int64 `json:"requests"`
	// Connections counts those whose mode and rules were taken.
	Connections int `json:"connections"`
}

// Import copies another store's tables, and the text of its access.json if it has one. It adds only what
// is missing, so it can be run again, also after it was cut short. It lifts no lock.
func Import(ctx context.Context, upstream config.Upstream, from tables.Database, access []byte) (done Imported, err error) {
	db := openPool(upstream, 2)
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := migrate(ctx, db); err != nil {
		return done, fmt.Errorf("the store cannot be set up: %w", err)
	}
	if access != nil {
		if done.Connections, err = importAccess(ctx, portable{db}, access); err != nil {
			return done, err
		}
	}
	err = from.Read(ctx, func(ctx context.Context, source tables.Querier) (err error) {
		// Requests come last, so that none can be seen without its parts.
		for table, columns := range map[string]string{
			"texts": "id, statements, original", "kept_rows": "request, step, time, body",
			"terms": "term, time, request, schema_name", "row_keys": "table_name, row_key, request, schema_name",
		} {
			if _, err := copyRows(ctx, source, portable{db}, table, columns, nil); err != nil {
				return err
			}
		}
		done.Requests, err = copyRows(ctx, source, portable{db}, "requests", requestColumns, endUnfinished)
		if err == nil {
			_, err = db.ExecContext(ctx, "ANALYZE requests, terms, row_keys")
		}
		return err
	})
	return done, err
}

// importAccess takes a document once, so that a second run does not bring back a rule that has since been removed.
func importAccess(ctx context.Context, q tables.Querier, document []byte) (taken int, _ error) {
	connections, err := accessfile.Parse(document)
	if err != nil {
		return 0, fmt.Errorf("%s is malformed: %w", accessfile.FileName, err)
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(document))
	_, declined, err := swapAccess(ctx, q, func(d *draft) (err error) {
		taken = 0
		for name := range connections {
			if m := d.marks[name]; !slices.Contains(m.Imported, digest) {
				m.Imported = append(m.Imported, digest)
				d.marks[name] = m
				taken++
			}
		}
		if taken > 0 {
			d.document, err = accessfile.Merged(d.document, document)
		}
		return err
	})
	return taken, errors.Join(declined, err)
}

// requestColumns starts with the three that endUnfinished changes.
const requestColumns = "status, outcome, body, id, version, time, connection, agent, kind, request_key, transaction_id"

// endUnfinished ends a request that could still run. Its epoch means nothing in this store.
func endUnfinished(row []any) error {
	status, outcome := activity.Status(fmt.Sprint(row[0])), activity.Outcome(fmt.Sprint(row[1]))
	request := approvals.Request{Entry: activity.Entry{Status: status}}
	if !request.Live() && outcome != activity.Uncommitted {
		return nil
	}
	if err := json.Unmarshal([]byte(fmt.Sprint(row[2])), &request); err != nil {
		return err
	}
	if err := request.Abandon(); err != nil {
		return err
	}
	body, err := activity.Marshal(&request)
	row[0], row[1], row[2] = string(request.Status), string(request.Outcome), string(body)
	return err
}

// copyRows counts the rows that it adds. amend, if not nil, may change each.
func copyRows(ctx context.Context, from, to tables.Querier, table, columns string, amend func(row []any) error) (added int64, _ error) {
	rows, err := from.QueryContext(ctx, "SELECT "+columns+" FROM "+table)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	width := strings.Count(columns, ",") + 1
	var values []any
	size := 0
	flush := func() error {
		if len(values) == 0 {
			return nil
		}
		tuples := strings.Repeat(", (?"+strings.Repeat(", ?", width-1)+")", len(values)/width)[1:]
		result, err := to.ExecContext(ctx, "INSERT INTO "+table+" ("+columns+") VALUES"+tuples+" ON CONFLICT DO NOTHING", values...)
		if err != nil {
			return err
		}
		n, err := result.RowsAffected()
		added, values, size = added+n, nil, 0
		return err
	}
	for rows.Next() {
		row, bytes, err := scanRow(rows, width)
		if err == nil && amend != nil {
			err = amend(row)
		}
		if values, size = append(values, row...), size+bytes; err == nil && (len(values) >= importRows*width || size >= importBytes) {
			err = flush()
		}
		if err != nil {
			return added, err
		}
	}
	if err := rows.Err(); err != nil {
		return added, err
	}
	err = flush()
	return added, err
}

func scanRow(rows *sql.Rows, width int) (row []any, size int, err error) {
	row = make([]any, width)
	cells := make([]any, width)
	for i := range cells {
		cells[i] = &row[i]
	}
	err = rows.Scan(cells...)
	for i, value := range row {
		switch value := value.(type) {
		case string:
			size += len(value)
		case []byte:
			size += len(value)
			if value == nil {
				row[i] = []byte{} // an empty blob, not a NULL
			}
		}
	}
	return row, size, err
}
