package oracle

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/test/lab"
)

const (
	longData        verb = "SendLongData"
	fetch           verb = "Fetch"
	resetStatement  verb = "ResetStatement"
	resetConnection verb = "ResetConnection"
	changeUser      verb = "ChangeUser"
	initDB          verb = "InitDB"
	fieldList       verb = "FieldList"
	setOption       verb = "SetOption"
	ping            verb = "Ping"
)

// The flags of an execute message.
const (
	withCursor = 1 << iota
	withoutTypes
)

type mysqlProtocol struct{}

func (mysqlProtocol) prepared(sql string) trial {
	return trial{{verb: prepare, text: sql}, {verb: execute}}
}

func (mysqlProtocol) reset() trial { return trial{{verb: resetConnection}} }

// sequence names statements for itself, and the session sends the ids that the server gave them.
func (mysqlProtocol) sequence(g *generator) (one trial) {
	for range 1 + g.IntN(2) {
		name := pick(g, "s", "t")
		if !g.oneIn(8) {
			one = append(one, g.prepare(name))
		}
		flags := pick(g, 0, 0, withCursor)
		one = append(one, message{verb: execute, statement: name, values: g.values(name), n: flags})
		if flags == withCursor {
			one = append(one, message{verb: fetch, statement: name, n: pick(g, 1, 3, 100)})
		}
		for g.oneIn(2) {
			extra := pick(g,
				message{verb: longData, statement: name, values: []string{g.word("value")}},
				message{verb: execute, statement: name, values: g.values(name), n: withoutTypes},
				message{verb: fetch, statement: name, n: 2}, message{verb: resetStatement, statement: name},
				message{verb: release, statement: name}, message{verb: ping},
				message{verb: query, text: g.sql("setting")}, message{verb: query, text: g.sql("statement")},
				message{verb: initDB, text: g.word("database")}, message{verb: fieldList, text: g.word("table")},
				message{verb: setOption, n: pick(g, 0, 0, 0, 0, 1)}, message{verb: pick(g, resetConnection, resetConnection, changeUser)})
			one = slices.Insert(one, len(one)-g.IntN(2), extra)
		}
	}
	one = g.disorder(one)
	if slices.ContainsFunc(one, func(m message) bool { return m.verb == setOption && m.n == 1 }) {
		one = append(one, message{verb: setOption})
	}
	return one
}

type mysqlSession struct {
	net.Conn
	in  *bufio.Reader
	url *url.URL
	// statements has each name's id, as commands spell it.
	statements map[string][4]byte
	// cursors has the statements that were executed with a cursor. MySQL 9 cuts its reply short if one of
	// them is then executed without.
	cursors map[string]int
	seq     byte
	replies []reply
}

func (mysqlProtocol) dial(address string) (session, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	password, _ := u.User.Password()
	conn, err := client.ConnectWithTimeout(u.Host, u.User.Username(), password, u.Path[1:], lab.Patience, func(c *client.Conn) error {
		c.UnsetCapability(mysql.CLIENT_QUERY_ATTRIBUTES)
		c.UnsetCapability(mysql.CLIENT_DEPRECATE_EOF)
		return errors.Join(c.SetCapability(mysql.CLIENT_MULTI_STATEMENTS), c.SetCapability(mysql.CLIENT_MULTI_RESULTS),
			c.SetCapability(mysql.CLIENT_PS_MULTI_RESULTS), c.SetCollation("utf8mb4_general_ci"))
	})
	if err != nil {
		return nil, err
	}
	raw := conn.Conn.Conn
	return &mysqlSession{Conn: raw, in: bufio.NewReader(raw), url: u, statements: map[string][4]byte{}, cursors: map[string]int{}}, nil
}

func (s *mysqlSession) send(one trial) (replies []reply, err error) {
	s.replies, err = nil, s.SetDeadline(time.Now().Add(lab.Patience))
	for i := 0; i < len(one) && err == nil; i++ {
		s.seq = 0
		if err = s.write(s.encode(one[i])); err == nil {
			err = s.answer(one[i])
		}
	}
	return s.replies, err
}

func (s *mysqlSession) encode(m message) []byte {
	id := s.statements[m.statement]
	command := func(code byte, parts ...[]byte) []byte { return append([]byte{code}, slices.Concat(parts...)...) }
	switch m.verb {
	case query:
		return command(mysql.COM_QUERY, []byte(m.text))
	case prepare:
		return command(mysql.COM_STMT_PREPARE, []byte(m.text))
	case execute:
		s.cursors[m.statement] |= m.n & withCursor
		return command(mysql.COM_STMT_EXECUTE, id[:], []byte{byte(s.cursors[m.statement]), 1, 0, 0, 0}, mysqlValues(m))
	case longData:
		return command(mysql.COM_STMT_SEND_LONG_DATA, id[:], []byte{0, 0}, []byte(m.values[0]))
	case fetch:
		return command(mysql.COM_STMT_FETCH, id[:], []byte{byte(m.n), 0, 0, 0})
	case resetStatement:
		return command(mysql.COM_STMT_RESET, id[:])
	case release:
		return command(mysql.COM_STMT_CLOSE, id[:])
	case resetConnection:
		return command(mysql.COM_RESET_CONNECTION)
	case changeUser:
		// A plugin that no server has makes it send a fresh challenge.
		const utf8mb4 = "\x2d\x00"
		return command(mysql.COM_CHANGE_USER, []byte(s.url.User.Username()+"\x00\x00"+s.url.Path[1:]+"\x00"+utf8mb4+"none\x00\x00"))
	case initDB:
		return command(mysql.COM_INIT_DB, []byte(m.text))
	case fieldList:
		return command(mysql.COM_FIELD_LIST, []byte(m.text+"\x00"))
	case setOption:
		return command(mysql.COM_SET_OPTION, []byte{byte(m.n), 0})
	default:
		return command(mysql.COM_PING)
	}
}

func mysqlValues(m message) []byte {
	if len(m.values) == 0 {
		return nil
	}
	body := bytes.Repeat([]byte{0}, (len(m.values)+7)/8+1)
	if m.n&withoutTypes == 0 {
		body[len(body)-1] = 1
		body = append(body, bytes.Repeat([]byte{mysql.MYSQL_TYPE_STRING, 0}, len(m.values))...)
	}
	for _, value := range m.values {
		body = append(body, mysql.PutLengthEncodedString([]byte(value))...)
	}
	return body
}

// answer reads the whole reply to a command.
func (s *mysqlSession) answer(m message) error {
	switch m.verb {
	case longData, release:
		return nil
	case query, execute:
		return s.results()
	case fetch, fieldList:
		_, err := s.list()
		return err
	case prepare:
		return s.statement(m.statement)
	case changeUser:
		// The statements are gone, and their ids may be given out again.
		clear(s.statements)
		return s.logIn()
	default:
		packet, err := s.read()
		if err == nil {
			s.record(packet, true)
		}
		return err
	}
}

func (s *mysqlSession) results() error {
	for {
		first, err := s.read()
		if err != nil {
			return err
		}
		status := s.record(first, first[0] == mysql.OK_HEADER)
		if first[0] != mysql.OK_HEADER && first[0] != mysql.ERR_HEADER {
			if status, err = s.list(); err == nil && status&mysql.SERVER_STATUS_CURSOR_EXISTS == 0 && !s.failed() {
				status, err = s.list()
			}
		}
		if err != nil || status&mysql.SERVER_MORE_RESULTS_EXISTS == 0 {
			return err
		}
	}
}

func (s *mysqlSession) failed() bool { return s.replies[len(s.replies)-1].code != "" }

// list reads columns or rows, up to an EOF or an error.
func (s *mysqlSession) list() (status uint16, err error) {
	for {
		packet, err := s.read()
		if err != nil {
			return 0, err
		}
		if status = s.record(packet, isEOF(packet)); isEOF(packet) || s.failed() {
			return status, nil
		}
	}
}

func (s *mysqlSession) statement(name string) error {
	first, err := s.read()
	if err != nil {
		return err
	}
	if first[0] == mysql.ERR_HEADER {
		s.record(first, false)
		return nil
	}
	s.statements[name] = [4]byte(first[1:5])
	delete(s.cursors, name)
	clear(first[1:5])
	s.record(first, false)
	for _, count := range [][]byte{first[7:9], first[5:7]} {
		if err == nil && binary.LittleEndian.Uint16(count) > 0 {
			_, err = s.list()
		}
	}
	return err
}

// logIn answers the challenges that follow a change of user, and records only how it ends.
func (s *mysqlSession) logIn() error {
	password, _ := s.url.User.Password()
	for {
		packet, err := s.read()
		if err != nil {
			return err
		}
		switch packet[0] {
		case mysql.OK_HEADER, mysql.ERR_HEADER:
			s.seq = 0
			s.record(packet, packet[0] == mysql.OK_HEADER)
			return nil
		case mysql.EOF_HEADER:
			plugin, salt, _ := bytes.Cut(packet[1:], []byte{0})
			prove := mysql.CalcCachingSha2Password
			if string(plugin) == mysql.AUTH_NATIVE_PASSWORD {
				prove = mysql.CalcNativePassword
			}
			if err := s.write(prove(salt[:20], []byte(password))); err != nil {
				return err
			}
		}
	}
}

// statementID matches where an error names a statement, with the length that a warning's row puts before it.
var statementID = regexp.MustCompile(`(?s).(The statement|Unknown prepared statement handler) \(\d+\)`)

// record keeps a packet, and gives its status if it has one. A direct session's transactions are
// not read-only, so that flag is evened out.
func (s *mysqlSession) record(packet []byte, hasStatus bool) (status uint16) {
	var r reply
	if packet[0] == mysql.ERR_HEADER {
		r.code = strconv.Itoa(int(binary.LittleEndian.Uint16(packet[1:])))
		r.own = bytes.HasPrefix(packet[min(9, len(packet)):], []byte("writegate:"))
	} else if hasStatus {
		status = flagReadOnly(packet)
	}
	r.bytes = string(append([]byte{s.seq}, statementID.ReplaceAll(packet, []byte("$1"))...))
	s.replies = append(s.replies, r)
	return status
}

func (s *mysqlSession) write(payload []byte) error {
	_, err := s.Write(mysqlFrame(s.seq, payload))
	return err
}

func (s *mysqlSession) read() (payload []byte, err error) {
	s.seq, payload, err = mysqlPacket(s.in)
	s.seq++
	if err == nil && len(payload) == 0 {
		err = io.ErrUnexpectedEOF
	}
	return payload, err
}

func mysqlFrame(seq byte, payload []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(seq)<<24|uint32(len(payload))), payload...)
}

func mysqlPacket(in io.Reader) (seq byte, payload []byte, err error) {
	var header [4]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return 0, nil, err
	}
	payload = make([]byte, mysql.FixedLengthInt(header[:3]))
	_, err = io.ReadFull(in, payload)
	return header[3], payload, err
}

func isEOF(packet []byte) bool { return len(packet) == 5 && packet[0] == mysql.EOF_HEADER }

// flagReadOnly makes an OK or EOF packet say that any open transaction is read-only, and gives its status.
func flagReadOnly(packet []byte) uint16 {
	field := packet[3:]
	if packet[0] == mysql.OK_HEADER {
		_, _, rows := mysql.LengthEncodedInt(packet[1:])
		_, _, id := mysql.LengthEncodedInt(packet[1+rows:])
		field = packet[1+rows+id:]
	}
	status := binary.LittleEndian.Uint16(field)
	if status&mysql.SERVER_STATUS_IN_TRANS != 0 {
		status |= mysql.SERVER_STATUS_IN_TRANS_READONLY
	}
	binary.LittleEndian.PutUint16(field, status)
	return status
}
