package mysqlwire

import (
	"encoding/binary"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/engine"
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
	values []value
	// body is the command as it came, if the server can take it so. It is borrowed, as the values are.
	body []byte
}

// scratch is reused by each call.
type scratch struct {
	values []value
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
func decodeCall(body []byte, p *prepared, values []value) (call, *engine.Denial) {
	f := fields{rest: body}
	f.bytes(4)
	c := call{statement: p, flags: byte(f.uint(1)), values: values[:0]}
	f.bytes(4)
	var nulls []byte
	typed := p.params == 0 || p.serverHasTypes
	if p.params > 0 {
		nulls = f.bytes(uint64(p.params+7) / 8)
		if f.uint(1) != 0 {
			p.types, p.serverHasTypes = append(p.types[:0], f.bytes(2*uint64(p.params))...), false
			typed = true
		}
	}
	if f.short || len(p.types) != 2*p.params {
		return c, errMalformed
	}
	for i := range p.params {
		v := value{kind: p.types[2*i], unsigned: p.types[2*i+1]&unsignedParam != 0}
		if v.data, v.long = p.long[i]; !v.long {
			if v.null = isSet(nulls, i) || v.kind == mysql.MYSQL_TYPE_NULL; !v.null {
				v.data = readValue(&f, v.kind)
			}
		}
		if f.short || !v.wellFormed() {
			return c, engine.Deny(engine.BadProtocol, "parameter %d is malformed for its type, %d", i+1, v.kind)
		}
		c.values = append(c.values, v)
	}
	if typed && len(p.long) == 0 {
		c.body = body
	}
	return c, nil
}

// encodeCall gives the body of a COM_STMT_EXECUTE that binds the values and their types.
func encodeCall(id uint32, flags byte, values []value) []byte {
	body := append(binary.LittleEndian.AppendUint32(nil, id), flags, 1, 0, 0, 0)
	if len(values) == 0 {
		return body
	}
	nulls := len(body)
	body = append(append(body, make([]byte, (len(values)+7)/8)...), 1)
	for i, v := range values {
		if v.null {
			body[nulls+i/8] |= 1 << (i % 8)
		}
		body = append(body, v.kind, 0)
		if v.unsigned {
			body[len(body)-1] = unsignedParam
		}
	}
	for _, v := range values {
		switch {
		case v.null || v.long:
		case fixedSize(v.kind) > 0:
			body = append(body, v.data...)
		default:
			body = appendCounted(body, v.data)
		}
	}
	return body
}

// invoke executes a prepared statement with decoded values, so that what runs is what was shown.
func (s *session) invoke(x *exchange, id uint32, flags byte, values []value) error {
	for i, v := range values {
		for sent := 0; v.long && sent <= len(v.data); sent += longDataChunk {
			head := binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint32(nil, id), uint16(i))
			chunk := v.data[sent:min(sent+longDataChunk, len(v.data))]
			if err := s.toServer.command(mysql.COM_STMT_SEND_LONG_DATA, slices.Concat(head, chunk)); err != nil {
				return &lostError{err}
			}
		}
	}
	return s.roundTrip(x, mysql.COM_STMT_EXECUTE, encodeCall(id, flags, values))
}

// invokeText prepares a text, executes it once and closes it. A text with no placeholders takes no values.
func (s *session) invokeText(x *exchange, sql []byte, values []value) error {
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
	if err := s.toServer.command(mysql.COM_STMT_CLOSE, binary.LittleEndian.AppendUint32(nil, made.statement)); err != nil {
		return &lostError{err}
	}
	return nil
}

// substitute makes a failure the reply to a statement that was never sent.
func (s *session) substitute(x *exchange, failure *mysql.MyError) {
	x.Failure, x.rowCount = failure, -1
	x.first, x.last = s.toClient.place(), s.toClient.place()
	if !x.mute {
		s.toClient.packet(errorPayload(failure))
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
		case v.null:
			space.params = append(space.params, nil)
			continue
		case isBlob(v.kind):
			space.text = appendHex(space.text, v.data)
		default:
			space.text = v.appendTo(space.text, charset)
		}
		space.params = append(space.params, space.text[start:])
	}
	return space.params
}
