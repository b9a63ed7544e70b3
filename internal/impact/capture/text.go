package capture

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Text gives a value that is not NULL as people read it. Bytes are in hexadecimal, after 0x, and a secret is hidden.
func (c Column) Text(value []byte) string {
	if c.Secret {
		return "***"
	}
	text := string(value)
	if c.Form == MySQLBytes || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return fmt.Sprintf("0x%x", value)
	}
	return text
}

// KeyText gives a row's key as people type it: its values in the order of the table's columns, with commas between.
func (t *Table) KeyText(row Row) string {
	values := make([]string, len(t.Key))
	for i, place := range t.Key {
		values[i] = t.Columns[place].Text(row[place])
	}
	return strings.Join(values, ",")
}
