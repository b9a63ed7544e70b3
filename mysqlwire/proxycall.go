package mysqlwire

import (
	"strings"

	"writegate/classify"
	"writegate/mysqlwire/codec"
)

// planCall has the gate answer a call of one of the proxy's own functions, and the server select that answer.
func (s *session) planCall(r *request, t *step) error {
	if denial := s.cancelled(); denial != nil {
		return denial
	}
	asked, view := s.describe(r), &preview{session: s, batch: []request{*r}}
	asked.Database = view
	for i, value := range r.call.values {
		// Some drivers send a long text as a blob.
		if !value.Null && codec.IsBlob(value.Kind) {
			asked.Parts[0].Params[i] = new(codec.ToUTF8(string(value.Data), r.env.Charset))
		}
	}
	values, denial := s.gate.Call(s.ctx, t.Call, asked)
	if err := view.close(); err != nil {
		return err
	}
	if denial != nil {
		return denial
	}
	t.replace([]byte(selectRow(t.Call.Function.Columns(), values) + " LIMIT 1"))
	return nil
}

// callStandIn is what the server prepares for a call: it has the same columns and parameters.
func callStandIn(call *classify.Call) []byte {
	columns := call.Function.Columns()
	return []byte(selectRow(columns, make([]string, len(columns))) + " FROM DUAL WHERE '' IN (''" + strings.Repeat(", ?", call.Params) + ")")
}
