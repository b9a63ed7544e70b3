package mysqlwire

import (
	"encoding/binary"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/engine"
	"writegate/mysqlwire/codec"
)

const (
	unsignedParam = 0x80
	// longDataChunk is far under any server's max_allowed_packet.
	longDataChunk = 256 << 10
	// The most scratch space that a session keeps between requests.
	keptValues, keptText = 128, 4 << 10
)

// call is one COM_STMT_EXECUTE.
type call struct {
	statement *prepared
	// flags holds the type of cursor.
	flags  byte
	values []codec.Value
	// body is the command as it came, if the server can take it so. It is borrowed, as the values are.
	body []byte
}

// scratch is reused by each call.
type scratch struct {
	values []codec.Value
	params [][]byte
	text   []byte
}

// release lets go of the request, and of space that only a large one needed.
func (s *scratch) release() {
	clear(s.values)
	clear(s.params)
	if cap(s.values) > keptValues || cap(s.text) > keptText {
		*s = scratch{}
	}
}

// decodeCall reads a COM_STMT_EXECUTE of p, and notes the types that it binds.
func decodeCall(body []byte, p *prepared, values []codec.Value) (call, *engine.Denial) {
	f := codec.Fields{Rest: body}
	f.Bytes(4)
	c := call{statement: p, flags: byte(f.Uint(1)), values: values[:0]}
	f.Bytes(4)
	var nulls []byte
	typed := p.params == 0 || p.serverHasTypes
	if p.params > 0 {
		nulls = f.Bytes(uint64(p.params+7) / 8)
		if f.Uint(1) != 0 {
			p.types, p.serverHasTypes = append(p.types[:0], f.Bytes(2*uint64(p.params))...), false
			typed = true
		}
	}
	if f.Short || len(p.types) != 2*p.params {
		return c, codec.ErrMalformed
	}
	for i := range p.params {
		v := codec.Value{Kind: p.types[2*i], Unsigned: p.types[2*i+1]&unsignedParam != 0}
		v.Data, v.Long = p.long[i]
		if !v.Long {
			v.Null = isSet(nulls, i) || v.Kind == mysql.MYSQL_TYPE_NULL
			if !v.Null {
				v.Data = codec.ReadValue(&f, v.Kind)
			}
		}
		if f.Short || !v.WellFormed() {
			return c, engine.Deny(engine.BadProtocol, "parameter %d is malformed for its type, %d", i+1, v.Kind)
		}
		c.values = append(c.values, v)
	}
	if typed && len(p.long) == 0 {
		c.body = body
	}
	return c, nil
}

// encodeCall gives the body of a COM_STMT_EXECUTE that binds the values and their types.
func encodeCall(id uint32, flags byte, values []codec.Value) []byte {
	body := append(binary.LittleEndian.AppendUint32(nil, id), flags, 1, 0, 0, 0)
	if len(values) == 0 {
		return body
	}
	nulls := len(body)
	body = append(append(body, make([]byte, (len(values)+7)/8)...), 1)
	for i, v := range values {
		if v.Null {
			body[nulls+i/8] |= 1 << (i % 8)
		}
		body = append(body, v.Kind, 0)
		if v.Unsigned {
			body[len(body)-1] = unsignedParam
		}
	}
	for _, v := range values {
		switch {
		case v.Null || v.Long:
		case codec.FixedSize(v.Kind) > 0:
			body = append(body, v.Data...)
		default:
			body = codec.AppendCounted(body, v.Data)
		}
	}
	return body
}

// invoke executes a prepared statement with decoded values, so that what runs is what was shown.
func (s *session) invoke(x *exchange, id uint32, flags byte, values []codec.Value) error {
	for i, v := range values {
		for sent := 0; v.Long && sent <= len(v.Data); sent += longDataChunk {
			head := binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint32(nil, id), uint16(i))
			chunk := v.Data[sent:min(sent+longDataChunk, len(v.Data))]
			if err := s.toServer.Command(mysql.COM_STMT_SEND_LONG_DATA, slices.Concat(head, chunk)); err != nil {
				return &lostError{err}
			}
		}
	}
	return s.roundTrip(x, mysql.COM_STMT_EXECUTE, encodeCall(id, flags, values))
}

// invokeText prepares a text, executes it once and closes it. A text with no placeholders takes no values.
func (s *session) invokeText(x *exchange, sql []byte, values []codec.Value) error {
	made := exchange{shape: statementInfo, mute: true}
	if err := s.roundTrip(&made, mysql.COM_STMT_PREPARE, sql); err != nil {
		return err
	}
	if made.Failure != nil {
		s.substitute(x, made.Failure)
		return nil
	}
	if made.params == 0 {
		values = nil
	}
	if made.params != len(values) {
		s.substitute(x, mysql.NewDefaultError(mysql.ER_WRONG_ARGUMENTS, "EXECUTE"))
	} else if err := s.invoke(x, made.statement, 0, values); err != nil {
		return err
	}
	if err := s.toServer.Command(mysql.COM_STMT_CLOSE, binary.LittleEndian.AppendUint32(nil, made.statement)); err != nil {
		return &lostError{err}
	}
	return nil
}

// substitute makes a failure the reply to a statement that was never sent.
func (s *session) substitute(x *exchange, failure *mysql.MyError) {
	x.Failure, x.rowCount = failure, -1
	x.first, x.last = s.toClient.Place(), s.toClient.Place()
	if !x.mute {
		s.toClient.Packet(codec.ErrorPayload(failure))
	}
}

// texts gives the values as UTF-8 text in the scratch space; nil is NULL.
func (c *call) texts(space *scratch, charset string) [][]byte {
	if space.text == nil {
		space.text = make([]byte, 0, 64)
	}
	space.text, space.params = space.text[:0], space.params[:0]
	for i := range c.values {
		v, start := &c.values[i], len(space.text)
		switch {
		case v.Null:
			space.params = append(space.params, nil)
			continue
		case codec.IsBlob(v.Kind):
			space.text = codec.AppendHex(space.text, v.Data)
		default:
			space.text = v.AppendTo(space.text, charset)
		}
		space.params = append(space.params, space.text[start:])
	}
	return space.params
}
