// Package classify holds what a classifier says about SQL. The classifiers themselves are in its
// subpackages, one a dialect. None does I/O: what it needs from a database's catalog is handed to it.
package classify

import (
	"fmt"
	"strings"
)

// Dialect names a family of servers that share a protocol and a grammar.
type Dialect string

// The dialects. MySQL includes MariaDB.
const (
	Postgres Dialect = "postgres"
	MySQL    Dialect = "mysql"
)

// Kind is how much a statement can do. A greater kind is stricter.
type Kind uint8

// The kinds, from least to most strict.
const (
	Read Kind = iota
	Edit
	Schema
	Unknown
	Admin
)

var kindNames = []string{"read", "edit", "schema", "unknown", "admin"}

// Kinds lists every kind, from least to most strict.
func Kinds() []Kind { return []Kind{Read, Edit, Schema, Unknown, Admin} }

func (k Kind) String() string { return kindNames[k] }

// MarshalText gives the kind's name.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads a kind's name.
func (k *Kind) UnmarshalText(text []byte) error {
	for _, kind := range Kinds() {
		if kind.String() == string(text) {
			*k = kind
			return nil
		}
	}
	return fmt.Errorf("%q is not a kind; use one of %s", text, strings.Join(kindNames, ", "))
}
