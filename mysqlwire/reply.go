package mysqlwire

import (
	"encoding/binary"
	"errors"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/engine"
	"writegate/mysqlwire/codec"
	"writegate/mysqlwire/guard"
)

var errBadReply = &lostError{errors.New("the database sent a malformed reply")}

// shape is the form of a command's reply.
type shape uint8

const (
	// results are OK packets and result sets, until one says that no more follow.
	results shape = iota
	// rowsOnly has no column count or definitions.
	rowsOnly
	// oneText is one packet of plain text.
	oneText
	// statementInfo answers COM_STMT_PREPARE.
	statementInfo
)

// exchange says how one reply is relayed, and then what it held. The reply's last packet is always
// still in the client's buffer when relay returns.
type exchange struct {
	shape shape
	// mute keeps the whole reply from the client, and hold as much as engine.MaxHeldResultBytes.
	mute, hold bool
	room       engine.HeldResult
	// cursor says that the rows may be left for COM_STMT_FETCH.
	cursor bool
	// upload lets a request for one of the client's files through.
	upload bool
	// set and clear change the status flags that the client sees.
	set, clear uint16
	// rename, if not nil, changes the names of columns.
	rename *strings.Replacer
	// censor, if not nil, gives each row in the form that the client may see.
	censor func(row []byte) []byte
	// table, if not nil, collects rows.
	table *collector

	guard.Reply
	// rows counts rows returned, and affected those that OK packets report.
	rows, affected int64
	// insertID is the first key that the statement generated.
	insertID uint64
	// rowCount is what ROW_COUNT() now gives.
	rowCount int64
	// statement and params describe a statement that was prepared.
	statement uint32
	params    int
	// first and last are the places of the reply and of its last packet.
	first, last codec.Place
	// warningsAt is the offset of the count of warnings in the last packet's payload, or 0.
	warningsAt int
	// inside says that the client's buffer ends within a packet.
	inside bool
}

// roundTrip sends a command and relays its reply.
func (s *session) roundTrip(x *exchange, code byte, body []byte) error {
	s.unanswered = true
	if err := s.toServer.Command(code, body); err != nil {
		return s.refusedMidway(err)
	}
	set, unset := s.guard.Disguise()
	x.set, x.clear = x.set|set, unset
	err := s.relay(x)
	s.unanswered = err != nil
	return err
}

// refusedMidway looks for the reason of a failed write: a server answers a packet over its limit and
// hangs up, without reading the rest.
func (s *session) refusedMidway(cause error) error {
	x := exchange{mute: true}
	if s.ctx.Err() == nil && s.relay(&x) == nil && x.Failure != nil {
		return &endError{x.Failure}
	}
	return &lostError{cause}
}

// relay passes one reply to the client, looking only at what tells where it ends.
func (s *session) relay(x *exchange) error {
	x.first, x.rowCount = s.toClient.Place(), -1
	if x.shape == rowsOnly {
		return s.relayRows(x)
	}
	for {
		payload, err := s.peekWhole(x)
		switch {
		case err != nil:
		case payload[0] == mysql.ERR_HEADER:
			err = s.relayEnd(x)
		case x.shape == oneText:
			return s.forward(x)
		case x.shape == statementInfo:
			return s.relayStatementInfo(x, payload)
		case payload[0] == mysql.OK_HEADER, payload[0] == mysql.EOF_HEADER:
			err = s.relayEnd(x)
		case payload[0] == mysql.LocalInFile_HEADER:
			if err := s.upload(x); err != nil {
				return err
			}
			continue
		default:
			err = s.relayResultSet(x, payload)
		}
		if err != nil || x.Failure != nil || x.Status&mysql.SERVER_MORE_RESULTS_EXISTS == 0 {
			return err
		}
	}
}

func (s *session) relayResultSet(x *exchange, payload []byte) error {
	f := codec.Fields{Rest: payload}
	columns := f.Length()
	if err := s.forward(x); err != nil {
		return err
	}
	x.table.start()
	if err := s.relayColumns(x, columns); err != nil || x.Failure != nil {
		return err
	}
	if x.cursor && !s.login.Can(mysql.CLIENT_DEPRECATE_EOF) && x.Status&mysql.SERVER_STATUS_CURSOR_EXISTS != 0 {
		return nil
	}
	return s.relayRows(x)
}

// relayColumns passes n column definitions, and the EOF packet that older clients get after them.
func (s *session) relayColumns(x *exchange, n uint64) error {
	for range n {
		payload, err := s.peekWhole(x)
		if err != nil {
			return err
		}
		if payload[0] == mysql.ERR_HEADER {
			return s.relayEnd(x)
		}
		x.table.column(payload, s.login.Extensions&extendedMetadata != 0)
		if x.rename != nil {
			s.toClient.Packet(renameColumn(payload, x.rename))
			s.fromServer.Take(codec.HeaderSize + len(payload))
		} else if err := s.forward(x); err != nil {
			return err
		}
	}
	if n == 0 || s.login.Can(mysql.CLIENT_DEPRECATE_EOF) {
		return nil
	}
	return s.relayEnd(x)
}

func (s *session) relayRows(x *exchange) error {
	for {
		if !x.mute && x.table == nil && x.censor == nil {
			s.forwardBufferedRows(x)
		}
		size, err := s.peek(x, 1)
		if err != nil {
			return err
		}
		// A row starts with the EOF byte only if its first cell is over 16 MB.
		first := s.fromServer.Buf[s.fromServer.Start+codec.HeaderSize]
		if first == mysql.ERR_HEADER || first == mysql.EOF_HEADER && size < codec.MaxPayload {
			return s.relayEnd(x)
		}
		x.rows++
		if x.censor != nil {
			if err := s.relayCensored(x); err != nil {
				return err
			}
			continue
		}
		if x.table.wants(size) {
			payload, err := s.peekWhole(x)
			if err != nil {
				return err
			}
			x.table.row(payload)
		}
		if err := s.forward(x); err != nil {
			return err
		}
	}
}

// forwardBufferedRows passes the whole rows that have arrived, in one copy.
func (s *session) forwardBufferedRows(x *exchange) {
	data, at := s.fromServer.Buf[s.fromServer.Start:s.fromServer.End], 0
	for len(data)-at > codec.HeaderSize {
		size, first := codec.PayloadSize(data[at:]), data[at+codec.HeaderSize]
		if size == 0 || size == codec.MaxPayload || size > len(data)-at-codec.HeaderSize || first >= mysql.EOF_HEADER {
			break
		}
		data[at+codec.HeaderSize-1] = s.toClient.Seq
		s.toClient.Seq++
		x.rows++
		at += codec.HeaderSize + size
	}
	s.toClient.Buf = append(s.toClient.Buf, s.fromServer.Take(at)...)
}

// relayEnd reads and passes an OK, EOF or error packet.
func (s *session) relayEnd(x *exchange) error {
	payload, err := s.peekWhole(x)
	if err != nil {
		return err
	}
	x.last, x.rowCount, x.warningsAt = s.toClient.Place(), -1, 0
	if payload[0] == mysql.ERR_HEADER {
		x.Failure = codec.ParseError(payload)
		return s.forward(x)
	}
	f := codec.Fields{Rest: payload[1:]}
	statusAt := 3
	x.warningsAt = 1
	if payload[0] == mysql.OK_HEADER || s.login.Can(mysql.CLIENT_DEPRECATE_EOF) {
		affected := int64(f.Length())
		x.insertID = f.Length()
		statusAt = len(payload) - len(f.Rest)
		x.warningsAt = statusAt + 2
		if payload[0] == mysql.OK_HEADER {
			x.affected, x.rowCount = x.affected+affected, affected
		}
	}
	f.Bytes(4)
	if f.Short {
		return errBadReply
	}
	x.Status = binary.LittleEndian.Uint16(payload[statusAt:])
	x.Warnings = binary.LittleEndian.Uint16(payload[x.warningsAt:])
	binary.LittleEndian.PutUint16(payload[statusAt:], x.Status&^x.clear|x.set)
	return s.forward(x)
}

func (s *session) relayStatementInfo(x *exchange, payload []byte) error {
	f := codec.Fields{Rest: payload[1:]}
	x.statement = uint32(f.Uint(4))
	columns := f.Uint(2)
	x.params = int(f.Uint(2))
	if f.Short {
		return errBadReply
	}
	if err := s.forward(x); err != nil {
		return err
	}
	if err := s.relayColumns(x, uint64(x.params)); err != nil || x.Failure != nil {
		return err
	}
	return s.relayColumns(x, columns)
}

// peek buffers the next packet's header and up to n bytes of its payload, and gives the payload's size.
func (s *session) peek(x *exchange, n int) (int, error) {
	if err := s.await(x, codec.HeaderSize); err != nil {
		return 0, err
	}
	size := codec.PayloadSize(s.fromServer.Buf[s.fromServer.Start:])
	if size == 0 {
		return 0, errBadReply
	}
	return size, s.await(x, codec.HeaderSize+min(n, size))
}

// peekWhole gives the next packet's payload without consuming it.
func (s *session) peekWhole(x *exchange) ([]byte, error) {
	size, err := s.peek(x, codec.MaxPayload)
	if err != nil {
		return nil, err
	}
	return s.fromServer.Buf[s.fromServer.Start+codec.HeaderSize:][:size], nil
}

// forward consumes the next packet and those that continue it, and streams them to the client.
func (s *session) forward(x *exchange) error {
	for size := codec.MaxPayload; size == codec.MaxPayload; {
		if err := s.await(x, codec.HeaderSize); err != nil {
			return err
		}
		size = codec.PayloadSize(s.fromServer.Take(codec.HeaderSize))
		if !x.mute {
			s.toClient.Header(size)
			x.inside = true
		}
		for rest := size; rest > 0; {
			if err := s.await(x, 1); err != nil {
				return err
			}
			part := s.fromServer.Take(rest)
			rest -= len(part)
			if !x.mute {
				s.toClient.Buf = append(s.toClient.Buf, part...)
			}
		}
	}
	x.inside = false
	return nil
}

// await buffers n bytes from the database. The client is sent what it is owed before any wait.
func (s *session) await(x *exchange, n int) error {
	if s.fromServer.Buffered() >= n {
		return nil
	}
	return s.refill(x, n)
}

func (s *session) refill(x *exchange, n int) error {
	x.hold = x.hold && x.room.Fits(s.gate.Memory, len(s.toClient.Buf))
	if !x.mute && !x.hold {
		if err := s.flush(x.inside); err != nil {
			return err
		}
	}
	if err := s.fromServer.Fill(n); err != nil {
		return &lostError{err}
	}
	return nil
}

// retract takes a reply back, or else its last packet, so that an error can follow.
func (s *session) retract(x *exchange) {
	if !s.toClient.Rewind(x.first) {
		s.toClient.Rewind(x.last)
	}
}

// touched is the number of rows that a statement returned or changed.
func (x *exchange) touched() int64 { return x.rows + x.affected }

func renameColumn(payload []byte, names *strings.Replacer) []byte {
	f := codec.Fields{Rest: payload}
	for range 4 {
		f.Counted()
	}
	renamed := append([]byte(nil), payload[:len(payload)-len(f.Rest)]...)
	renamed = codec.AppendCounted(renamed, []byte(names.Replace(string(f.Counted()))))
	return append(renamed, f.Rest...)
}
