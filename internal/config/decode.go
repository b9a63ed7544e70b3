package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// decoder walks a YAML tree and gathers faults. It does not use the library's own decoding, whose
// errors quote values and which would turn the password 0123 into a number.
type decoder struct {
	dir    string
	faults []fault
	// checks compare parts of the file. They run only once every part is sound in itself.
	checks    []func()
	listeners []listener
}

type fault struct {
	line       int
	path, text string
}

// value is a node, with the keys that lead to it and the line to blame.
type value struct {
	*yaml.Node
	path string
	line int
}

func (v value) child(node *yaml.Node, path string, line int) value {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return value{node, strings.TrimPrefix(v.path+path, "."), line}
}

func (v value) absent() bool { return v.Kind == yaml.ScalarNode && v.Tag == "!!null" }

func decode[T any](text []byte, name, dir string, read func(*decoder, value) T) (T, error) {
	var none T
	root, err := parseYAML(text)
	if err != nil {
		return none, fmt.Errorf("%s: %w", name, err)
	}
	d := &decoder{}
	if d.dir, err = filepath.Abs(dir); err != nil {
		return none, err
	}
	result := read(d, value{Node: root, line: root.Line})
	if len(d.faults) == 0 {
		for _, check := range d.checks {
			check()
		}
	}
	if len(d.faults) == 0 {
		return result, nil
	}
	slices.SortStableFunc(d.faults, func(a, b fault) int { return cmp.Compare(a.line, b.line) })
	errs := make([]error, len(d.faults))
	for i, f := range d.faults {
		errs[i] = fmt.Errorf("%s: line %d: %s", name, f.line, strings.TrimPrefix(f.path+": "+f.text, ": "))
	}
	return none, errors.Join(errs...)
}

func parseYAML(text []byte) (*yaml.Node, error) {
	documents := yaml.NewDecoder(bytes.NewReader(text))
	var root *yaml.Node
	for {
		var document yaml.Node
		err := documents.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("the file is empty; `writegate init` writes one to start from")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, explainYAML(text, err)
		case document.Content[0].Tag == "!!null":
		case root != nil:
			return nil, fmt.Errorf("line %d: a second YAML document starts here; remove the ---", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

var (
	tabIndent     = regexp.MustCompile(`(?m)^ *\t[ \t]*[^#\s]`)
	oddSpace      = regexp.MustCompile(`(?m)^[ -]*(\w+:)?[\x{a0}\x{2000}-\x{200b}\x{3000}]`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
)

// explainYAML words a syntax error. The library's message for a stray * quotes what follows it,
// which may be a password.
func explainYAML(text []byte, err error) error {
	lineAt := func(offset int) int { return bytes.Count(text[:max(offset, 0)], []byte("\n")) + 1 }
	if at := tabIndent.FindIndex(text); at != nil {
		return fmt.Errorf("line %d: indented with a tab; YAML needs spaces", lineAt(at[0]))
	}
	if at := oddSpace.FindIndex(text); at != nil {
		return fmt.Errorf("line %d: has a non-breaking or other special space; YAML needs plain spaces", lineAt(at[0]))
	}
	if name := unknownAnchor.FindStringSubmatch(err.Error()); name != nil {
		return fmt.Errorf("line %d: a value that starts with * names an anchor, and there is none; put it in single quotes",
			lineAt(bytes.Index(text, []byte("*"+name[1]))))
	}
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.Contains(message, "UTF-") || strings.Contains(message, "control characters") {
		return fmt.Errorf("%s; save the file as UTF-8 text", message)
	}
	if !strings.HasPrefix(message, "line ") {
		message = "line 1: " + message // The library counts from 0, and takes that for no line.
	}
	return fmt.Errorf("%s; check the indentation near there, and put single quotes around a value "+
		"that starts with punctuation, contains \": \", or has ${...} inside brackets", message)
}

// fail notes a fault. Only the first for a value is kept, since the rest follow from it.
func (d *decoder) fail(v value, format string, args ...any) {
	if !slices.ContainsFunc(d.faults, func(f fault) bool { return f.line == v.line && f.path == v.path }) {
		d.faults = append(d.faults, fault{v.line, v.path, fmt.Sprintf(format, args...)})
	}
}

func (d *decoder) afterwards(check func()) { d.checks = append(d.checks, check) }

var plainKey = regexp.MustCompile(`^[\pL\pN_. -]{1,64}$`)

// pairs visits a mapping's keys in order, and reports whether v is a mapping or is empty.
func (d *decoder) pairs(v value, visit func(key string, v value)) bool {
	if v.absent() {
		return true
	}
	if v.Kind != yaml.MappingNode {
		d.fail(v, "must be a set of keys, each followed by a colon, a space and its value")
		return false
	}
	first := map[string]int{}
	for pair := range slices.Chunk(v.Content, 2) {
		key, node := pair[0], pair[1]
		child := v.child(node, "."+key.Value, key.Line)
		line, repeated := first[key.Value]
		// A faulty key is not quoted: it may be the tail of a password.
		switch {
		case v.Style == yaml.FlowStyle && child.absent():
			d.fail(value{path: v.path, line: key.Line}, "has a key with no value; put single quotes around a value with a comma in it")
		case strings.Contains(key.Value, "\u00a0"):
			d.fail(value{path: v.path, line: key.Line}, "has a non-breaking space; indent with plain ones")
		case key.Tag == "!!merge":
			d.fail(value{path: v.path, line: key.Line}, "has a merge key, <<, which is not supported; write the keys out")
		case !plainKey.MatchString(key.Value):
			d.fail(value{path: v.path, line: key.Line}, "has a key that is not made of letters, digits, _, - and dots")
		case repeated:
			d.fail(child, "is already set on line %d", line)
		default:
			first[key.Value] = key.Line
			visit(key.Value, child)
		}
	}
	return true
}

// fields maps each key that a section may have to its reader.
type fields map[string]func(value)

// fields reads a section, and returns the values that it has, or nil if it is no section.
func (d *decoder) fields(v value, known fields, required ...string) map[string]value {
	seen := map[string]value{}
	ok := d.pairs(v, func(key string, child value) {
		read, ok := known[key]
		if !ok {
			d.fail(child, "unknown key; the keys here are %s", strings.Join(slices.Sorted(maps.Keys(known)), ", "))
			return
		}
		seen[key] = child
		read(child)
	})
	if !ok {
		return nil
	}
	missing := slices.DeleteFunc(slices.Clone(required), func(key string) bool { return seen[key].Node != nil })
	if len(missing) > 0 {
		d.fail(v, "needs %s", strings.Join(missing, " and "))
	}
	return seen
}

func list[T any](d *decoder, v value, read func(value) T) []T {
	if v.absent() {
		return nil
	}
	if v.Kind != yaml.SequenceNode {
		d.fail(v, "must be a list, such as [a, b]")
		return nil
	}
	var items []T
	for i, node := range v.Content {
		items = append(items, read(v.child(node, fmt.Sprintf("[%d]", i), node.Line)))
	}
	return items
}
