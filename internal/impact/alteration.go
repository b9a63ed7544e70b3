package impact

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"writegate/internal/activity"
)

// maxCountedBytes is the size past which a table's rows are estimated without trying to count them.
const maxCountedBytes = 256 << 20

// What a statement blocks while it runs. Each completes "Blocks ...".
const (
	blocksAll     = "readers and writers"
	blocksWriters = "writers"
	blocksNobody  = "neither readers nor writers"
)

// alteration is a DROP, TRUNCATE, ALTER or CREATE INDEX.
type alteration struct {
	// verb and noun are its first keywords in lower case, such as "drop" and "table".
	verb, noun string
	names      [][]string
	// rest is what follows the names.
	rest         code
	concurrently bool
	// search marks MySQL's FULLTEXT and SPATIAL indexes.
	search bool
}

// footprint is the size of a table and what depends on it.
type footprint struct {
	bytes *int64
	// rows is from the server's statistics.
	rows       *int64
	dependents []string
}

func parseAlteration(c code) *alteration {
	if !c.at(0).is("drop", "truncate", "alter", "create") {
		return nil
	}
	a := &alteration{verb: strings.ToLower(c[0].text), noun: "table", search: c.at(1).is("fulltext", "spatial")}
	if c = c[1:]; a.verb == "truncate" {
		c = c.skip("table")
	} else {
		c = c.skip("or", "replace", "temporary", "foreign", "materialized", "online", "ignore", "unique", "fulltext", "spatial", "vector")
		if !c.at(0).is("table", "tables", "view", "index", "schema", "database") {
			return nil
		}
		a.noun, c = strings.ToLower(c[0].text), c[1:]
	}
	if a.verb == "create" && a.noun != "index" || a.verb == "alter" && a.isContainer() {
		return nil
	}
	a.concurrently = c.starts("concurrently")
	if _, on := c.cut("on"); a.noun == "index" && a.verb != "alter" && on != nil {
		c = on[1:]
	}
	for c = c.skip("concurrently", "if", "exists"); ; c = c[1:] {
		name, rest := c.skip("only").qualified()
		if name == nil {
			return nil
		}
		a.names, c = append(a.names, name), rest.skip("*")
		if !c.starts(",") {
			a.rest = c
			return a
		}
	}
}

func (a *alteration) isContainer() bool { return a.noun == "schema" || a.noun == "database" }

func (p *preview) examineAlteration(a *alteration, f *finding) {
	// The server's reply to these counts something else, so no approval is held to their rows.
	f.doubted = true
	if p.earlier.settings || p.earlier.anything || len(p.earlier.tables) > 0 {
		f.say("This is how things stand before the request's earlier statements.")
	}
	f.Missing = true
	for _, name := range a.names {
		err := p.measure(a, name, f)
		f.Missing = f.Missing && errors.Is(err, errNoTable)
		if err != nil {
			f.say(strings.Join(name, ".") + " could not be measured: " + explain(err) + ".")
		}
	}
	if f.Rows != nil {
		f.say("The count is every row that its tables hold.")
	}
}

func (p *preview) measure(a *alteration, name []string, f *finding) error {
	if p.counted++; p.counted > maxCounted {
		return errTooMany
	}
	if a.isContainer() {
		f.Blocks = blocksAll
		size, err := p.dialect.contents(a.noun, name[0])
		f.add(size, true)
		return err
	}
	t, err := p.table(name)
	if err != nil {
		return err
	}
	f.Blocks = p.dialect.blocks(a, t)
	if a.verb == "truncate" {
		emptied := action{table: t, events: onTruncate}
		if a.rest.has("cascade") {
			err = p.countEmptied(emptied, f)
		} else {
			emptied.listTriggers(f)
		}
		if err != nil {
			f.say("Not all triggers and cascades are listed: " + explain(err) + ".")
		}
	}
	size, estimated, err := p.size(t)
	if a.noun == "index" {
		size.dependents = nil
	}
	f.add(size, estimated)
	return err
}

// countEmptied counts the rows of the tables that TRUNCATE CASCADE empties besides its own.
func (p *preview) countEmptied(emptied action, f *finding) error {
	reached, err := p.follow(emptied, f)
	for _, t := range reached {
		if t.is(emptied.table) || slices.ContainsFunc(f.Cascaded, func(known activity.TableRows) bool { return known.Table == t.label }) {
			continue
		}
		size, estimated, err := p.size(t)
		if err != nil {
			return err
		}
		if f.Estimate = f.Estimate || estimated; size.rows != nil {
			f.Cascaded = addRows(f.Cascaded, t.label, *size.rows)
		}
	}
	return err
}

// size counts a table's rows, unless it is large or that fails.
func (p *preview) size(t *table) (size footprint, estimated bool, err error) {
	size, err = p.dialect.footprint(t)
	estimated = true
	if t.rowless {
		size.rows = nil
	} else if size.bytes == nil || *size.bytes <= maxCountedBytes {
		all := raw("SELECT count(*) FROM " + p.quote(t.schema, t.name) + " LIMIT 1")
		if counts, err := p.numbers(p.rows, all); err == nil {
			size.rows, estimated = &counts[0], false
		}
	}
	return size, estimated, err
}

func (f *finding) add(size footprint, estimated bool) {
	sum := func(total, n *int64) *int64 {
		if total == nil || n == nil {
			return cmp.Or(total, n)
		}
		return new(*total + *n)
	}
	f.Bytes, f.Rows = sum(f.Bytes, size.bytes), sum(f.Rows, size.rows)
	f.Estimate = f.Estimate || estimated && size.rows != nil
	for _, dependent := range size.dependents {
		f.Dependents = listed(f.Dependents, dependent)
	}
}

// strictest gives the most that any clause of an ALTER blocks. ranks runs from least to most.
func strictest(clauses code, ranks []string, blocks func(clause code) string) string {
	rank := 0
	for _, clause := range clauses.list() {
		rank = max(rank, slices.Index(ranks, blocks(clause)))
	}
	return ranks[rank]
}

// sized adds the answer to a lookup of bytes and rows.
func (f footprint) sized(rows [][]string, err error) (footprint, error) {
	if len(rows) == 1 {
		f.bytes, f.rows = optional(rows[0][0]), optional(rows[0][1])
	}
	return f, err
}
