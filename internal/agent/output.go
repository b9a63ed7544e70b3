package agent

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"
)

// The limits of one Output. MaxBytes counts rows as String spells them.
const (
	MaxRows       = 500
	MaxBytes      = 40_000
	MaxValueBytes = 4_000
)

// Output is what statements have returned, up to the limits.
type Output struct {
	Results []Result
	// Cut says that rows were left out.
	Cut bool

	rows, bytes int
}

// Result is one statement's.
type Result struct {
	// Columns is empty for a statement that returns no rows.
	Columns []string
	// Rows hold values as text. A nil value is NULL.
	Rows [][]*string
	// Summary is what the server said of the statement, such as "UPDATE 3".
	Summary string
}

func (o *Output) begin(columns []string) { o.Results = append(o.Results, Result{Columns: columns}) }

func (o *Output) last() *Result { return &o.Results[len(o.Results)-1] }

// add copies a row into the last result, and reports whether it fitted.
func (o *Output) add(values [][]byte) bool {
	if o.Cut {
		return false
	}
	row := make([]*string, len(values))
	for i, value := range values {
		if value != nil {
			row[i] = new(spell(value))
		}
	}
	o.rows++
	o.bytes += len(jsonLine(row))
	o.Cut = o.rows > MaxRows || o.bytes > MaxBytes
	if !o.Cut {
		o.last().Rows = append(o.last().Rows, row)
	}
	return !o.Cut
}

// spell gives a value as text, or in hex if it is none, and says where it is cut.
func spell(value []byte) string {
	var text string
	kept := min(len(value), MaxValueBytes)
	if utf8.Valid(value) {
		text = strings.ToValidUTF8(string(value[:kept]), "")
	} else {
		kept = min(kept, MaxValueBytes/2)
		text = "0x" + hex.EncodeToString(value[:kept])
	}
	if kept < len(value) {
		text += fmt.Sprintf("… [cut: the value has %d bytes]", len(value))
	}
	return text
}

// String spells column names and rows as JSON arrays, one a line, so that no value can pass for other text.
func (o *Output) String() string {
	var text strings.Builder
	for i, result := range o.Results {
		if text.Len() > 2*MaxBytes {
			fmt.Fprintf(&text, "[cut: the results of %d more statements are left out]\n", len(o.Results)-i)
			break
		}
		if len(result.Columns) > 0 {
			text.WriteString("columns: " + jsonLine(result.Columns))
			for _, row := range result.Rows {
				text.WriteString(jsonLine(row))
			}
			fmt.Fprintf(&text, "rows shown: %d\n", len(result.Rows))
		}
		if result.Summary != "" {
			text.WriteString(result.Summary + "\n")
		}
	}
	if o.Cut {
		fmt.Fprintf(&text, "[cut: there are more rows. A call returns at most %d rows and %d bytes of them]\n", MaxRows, MaxBytes)
	}
	return text.String()
}

func jsonLine[T string | *string](values []T) string {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(values) // Strings always encode.
	return line.String()
}
