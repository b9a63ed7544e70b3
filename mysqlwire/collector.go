package mysqlwire

import (
	"cmp"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/pingcap/tidb/pkg/parser/charset"

	"writegate/internal/engine"
	"writegate/mysqlwire/codec"
)

// maxCollectedBytes bounds the rows that one collector keeps.
const maxCollectedBytes = 8 << 20

// collector decodes the first rows of a reply's first result set. A nil collector wants nothing.
type collector struct {
	engine.Table
	limit int
	// room, if not 0, stands for maxCollectedBytes.
	room int
	// binary says that the rows answer COM_STMT_EXECUTE.
	binary bool
	// cut says that a row was left out.
	cut bool

	results, bytes int
	columns        []column
}

type column struct {
	kind     byte
	unsigned bool
	charset  string
}

func (c *collector) start() {
	if c != nil {
		c.results++
	}
}

func (c *collector) column(payload []byte, extended bool) {
	if c == nil || c.results != 1 {
		return
	}
	f := codec.Fields{Rest: payload}
	for range 4 {
		f.Counted()
	}
	name := f.Counted()
	f.Counted()
	if extended {
		f.Counted()
	}
	f.Length()
	var next column
	if collation, err := charset.GetCollationByID(int(f.Uint(2))); err == nil {
		next.charset = collation.CharsetName
	}
	f.Bytes(4)
	next.kind = byte(f.Uint(1))
	next.unsigned = f.Uint(2)&mysql.UNSIGNED_FLAG != 0
	c.columns = append(c.columns, next)
	c.Columns = append(c.Columns, string(codec.AppendText(nil, name, next.charset)))
}

// wants reports whether the next row, of the given size, is to be kept.
func (c *collector) wants(size int) bool {
	if c == nil || c.results != 1 {
		return false
	}
	c.bytes += size
	c.cut = c.cut || len(c.Rows) >= c.limit || c.bytes > cmp.Or(c.room, maxCollectedBytes)
	return !c.cut
}

func (c *collector) row(payload []byte) {
	f := codec.Fields{Rest: payload}
	var nulls []byte
	if c.binary {
		// A binary row has a header byte, and its bitmap two unused bits.
		f.Bytes(1)
		nulls = f.Bytes(uint64(len(c.columns)+2+7) / 8)
	}
	row := make([]*string, len(c.columns))
	for i, column := range c.columns {
		switch {
		case f.Short:
		case c.binary && isSet(nulls, i+2):
		case c.binary:
			v := codec.Value{Kind: column.kind, Unsigned: column.unsigned, Data: codec.ReadValue(&f, column.kind)}
			if !f.Short {
				row[i] = new(string(v.AppendTo(nil, column.charset)))
			}
		case len(f.Rest) > 0 && f.Rest[0] == codec.NullCell:
			f.Bytes(1)
		default:
			row[i] = new(string(codec.AppendText(nil, f.Counted(), column.charset)))
		}
	}
	c.Rows = append(c.Rows, row)
}

func isSet(bitmap []byte, i int) bool { return bitmap[i/8]&(1<<(i%8)) != 0 }
