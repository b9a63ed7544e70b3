package accessfile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"writegate/locks"
)

const formatVersion = 1

// document is access.json. It is decoded with JSON v2, because encoding/json would take "Locked"
// for "locked" and let a repeated key win.
type document struct {
	Version     int                    `json:"version"`
	Connections map[string]*connection `json:"connections"`
}

type connection struct {
	Locked      *bool                       `json:"locked"`
	Until       *time.Time                  `json:"until,omitzero"`
	Mode        locks.Mode                  `json:"mode,omitzero"`
	Agents      map[string]lifting          `json:"agents,omitempty"`
	AlwaysAllow map[locks.Mode][]storedRule `json:"always_allow,omitempty"`
}

type storedRule struct {
	Agent      string      `json:"agent"`
	Database   string      `json:"database,omitzero"`
	SearchPath string      `json:"search_path,omitzero"`
	Statement  string      `json:"statement"`
	Exact      bool        `json:"exact,omitzero"`
	Values     []string    `json:"values,omitempty"`
	MaxRows    locks.Limit `json:"max_rows,omitzero"`
}

func (s storedRule) in(mode locks.Mode) locks.Rule {
	return locks.Rule{
		Mode: mode, Agent: s.Agent, Database: s.Database, SearchPath: s.SearchPath, Statement: s.Statement, Exact: s.Exact,
		Values: s.Values, MaxRows: s.MaxRows,
	}.Identified()
}

func newDocument() *document {
	return &document{Version: formatVersion, Connections: map[string]*connection{}}
}

// spacedTimes allows a space between a date and its time, as RFC 3339 does and `date` prints.
var spacedTimes = json.WithUnmarshalers(json.UnmarshalFunc(func(text []byte, t *time.Time) error {
	return json.Unmarshal(bytes.Replace(text, []byte(" "), []byte("T"), 1), t)
}))

func parseDocument(raw []byte) (*document, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errors.New("it is empty")
	}
	var d document
	err = json.Unmarshal(text, &d, json.RejectUnknownMembers(true), spacedTimes)
	switch {
	case d.Version > formatVersion:
		return nil, fmt.Errorf("it has version %d, from a newer writegate; this one reads version %d", d.Version, formatVersion)
	case err != nil:
		return nil, explain(text, err)
	case d.Version != formatVersion:
		return nil, fmt.Errorf(`it needs "version": %d`, formatVersion)
	}
	for name, c := range d.Connections {
		if err := c.check(); err != nil {
			return nil, fmt.Errorf("connection %q %w", name, err)
		}
	}
	if d.Connections == nil {
		return newDocument(), nil
	}
	return &d, nil
}

func (c *connection) check() error {
	if c == nil || c.Locked == nil {
		return errors.New(`needs "locked": true or false`)
	}
	for _, rules := range c.AlwaysAllow {
		if slices.ContainsFunc(rules, func(r storedRule) bool { return r.Agent == "" || r.Statement == "" }) {
			return errors.New(`has a rule without an "agent" or a "statement"`)
		}
	}
	return c.checkAgents()
}

// explain words a decoding error for the person who edited the file.
func explain(text []byte, err error) error {
	line := func(offset int64) int { return bytes.Count(text[:min(int(offset), len(text))], []byte("\n")) + 1 }
	if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return fmt.Errorf("line %d: the key %q is repeated", line(bad.ByteOffset), bad.JSONPointer.LastToken())
		}
		return fmt.Errorf("line %d: not valid JSON: %w", line(bad.ByteOffset), bad.Err)
	}
	bad, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	key := bad.JSONPointer.LastToken()
	if errors.Is(err, json.ErrUnknownName) {
		return fmt.Errorf("line %d: unknown key %q", line(bad.ByteOffset), key)
	}
	want := "has a value of the wrong type"
	switch key {
	case "locked", "exact", "unless_locked":
		want = "must be true or false, without quotes"
	case "max_rows":
		want = `must be a whole number that is not negative, or "unlimited"`
	case "version":
		want = "must be the number 1"
	case "until":
		want = `must be a time with its zone, such as "2027-01-04T10:15:00Z"`
	case "":
		return errors.New("it must be a JSON object")
	}
	return fmt.Errorf("line %d: %q %s", line(bad.ByteOffset), strings.TrimPrefix(string(bad.JSONPointer), "/"), want)
}

func (d *document) encode(options ...json.Options) ([]byte, error) {
	return json.Marshal(d, append(options, json.Deterministic(true))...)
}

// connection finds an entry, adding a locked one if there is none.
func (d *document) connection(name string) *connection {
	if d.Connections[name] == nil {
		d.Connections[name] = &connection{Locked: new(true)}
	}
	return d.Connections[name]
}

// access leaves the deadline for the caller to apply. Rules under an unknown mode stay in the file
// and never match.
func (c *connection) access() locks.Access {
	a := locks.Access{Locked: *c.Locked, Mode: locks.Supervised, Liftings: c.liftings()}
	if slices.Contains(locks.Modes(), c.Mode) {
		a.Mode = c.Mode
	}
	if !a.Locked {
		a.Until = c.Until
	}
	for _, mode := range locks.Modes() {
		for _, rule := range c.AlwaysAllow[mode] {
			a.Rules = append(a.Rules, rule.in(mode))
		}
	}
	return a
}

func (c *connection) add(r locks.Rule) error {
	if _, err := locks.ParseMode(string(r.Mode)); err != nil {
		return err
	}
	rule := storedRule{r.Agent, r.Database, r.SearchPath, r.Statement, r.Exact, r.Values, r.MaxRows}
	if c.AlwaysAllow == nil {
		c.AlwaysAllow = map[locks.Mode][]storedRule{}
	}
	id, known := rule.in(r.Mode).ID, false
	for i, other := range c.AlwaysAllow[r.Mode] {
		if other.in(r.Mode).ID == id {
			c.AlwaysAllow[r.Mode][i], known = rule, true
		}
	}
	if !known {
		c.AlwaysAllow[r.Mode] = append(c.AlwaysAllow[r.Mode], rule)
	}
	return c.check()
}

// remove takes out every copy, since a file edited by hand may repeat a rule.
func (c *connection) remove(id string) (locks.Rule, error) {
	for mode, rules := range c.AlwaysAllow {
		named := func(r storedRule) bool { return r.in(mode).ID == id }
		if i := slices.IndexFunc(rules, named); i >= 0 {
			removed := rules[i].in(mode)
			if c.AlwaysAllow[mode] = slices.DeleteFunc(rules, named); len(c.AlwaysAllow[mode]) == 0 {
				delete(c.AlwaysAllow, mode)
			}
			return removed, nil
		}
	}
	return locks.Rule{}, locks.ErrNoRule
}
