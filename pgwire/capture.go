package pgwire

import (
	"writegate/internal/engine"
	"writegate/pgwire/codec"
)

// column is a result's column.
type column struct {
	name string
	oid  uint32
}

// described keeps a RowDescription, if rows are being gathered.
func (p *pump) described(body []byte) {
	r := p.current
	if p.session.captureRows == 0 && p.outcome.keep == 0 {
		return
	}
	f := codec.Fields{Rest: body}
	p.columns = nil
	for n := f.Count(); n > 0 && !f.Bad; n-- {
		name := string(p.session.charset.Load().Decode(f.CString()))
		f.Take(6) // the table and its column
		p.columns = append(p.columns, column{name, uint32(f.Int32())})
		f.Take(8) // size, modifier and format
	}
	if r.statement != nil {
		r.statement.columns = p.columns
	}
}

// capture gathers a DataRow. Cells past the inspected part of a very long row are left out.
func (p *pump) capture(body []byte) {
	r := p.current
	if p.outcome.keep == 0 {
		return
	}
	p.outcome.keep--
	columns := p.columns
	if r.statement != nil {
		columns = r.statement.columns
	}
	if p.outcome.table == nil {
		p.outcome.table = new(engine.Table)
		for _, c := range columns {
			p.outcome.table.Columns = append(p.outcome.table.Columns, c.name)
		}
	}
	b, _ := codec.ParseBind(r.bind)
	f := codec.Fields{Rest: body}
	row := make([]*string, f.Count())
	for i := range row {
		var oid uint32
		if i < len(columns) {
			oid = columns[i].oid
		}
		if value := f.Value(); f.Bad {
			row[i] = new("(too long to keep)")
		} else if value != nil {
			row[i] = new(string(codec.ValueText(value, b.Results.Binary(i), oid, p.session.charset.Load())))
		}
	}
	p.outcome.table.Rows = append(p.outcome.table.Rows, row)
}
