package mysqlwire

import (
	"encoding/binary"
	"fmt"
	"io"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/engine"
	"writegate/mysqlwire/codec"
	"writegate/mysqlwire/guard"
)

// The arguments of COM_SET_OPTION.
const (
	multiStatementsOn = iota
	multiStatementsOff
)

// comBulkExecute is MariaDB's. It is not offered, but Connector/J 2 goes by the version.
const comBulkExecute = 0xfa

// dispatch handles one command. A denial or database error that it returns is the client's reply.
func (s *session) dispatch(payload []byte) error {
	if len(payload) == 0 {
		return codec.ErrMalformed
	}
	switch code, body := payload[0], payload[1:]; code {
	case mysql.COM_QUERY:
		return s.query(body)
	case mysql.COM_STMT_EXECUTE:
		return s.execute(body)
	case mysql.COM_STMT_PREPARE:
		return s.prepare(body)
	case mysql.COM_STMT_SEND_LONG_DATA:
		s.addLongData(body)
		return nil
	case mysql.COM_STMT_CLOSE:
		return s.closeStatement(body)
	case mysql.COM_STMT_RESET:
		return s.resetStatement(body)
	case mysql.COM_STMT_FETCH:
		if _, denial := s.lookUp(body); denial != nil {
			return denial
		}
		return s.list(code, body)
	case mysql.COM_FIELD_LIST:
		return s.list(code, body)
	case mysql.COM_INIT_DB:
		return s.query([]byte("USE " + quoteName(string(body))))
	case mysql.COM_PROCESS_KILL:
		if len(body) < 4 {
			return codec.ErrMalformed
		}
		return s.query(fmt.Appendf(nil, "KILL %d", binary.LittleEndian.Uint32(body)))
	case mysql.COM_PING:
		return s.pass(exchange{}, code, nil)
	case mysql.COM_STATISTICS:
		return s.pass(exchange{shape: oneText}, code, nil)
	case mysql.COM_SET_OPTION:
		return s.setOption(body)
	case mysql.COM_RESET_CONNECTION:
		return s.reset()
	case mysql.COM_CHANGE_USER:
		return s.changeUser(body)
	case comBulkExecute:
		// At this error a driver sends the executions one by one.
		return &mysql.MyError{
			Code: mysql.ER_UNSUPPORTED_PS, State: mysql.DEFAULT_MYSQL_STATE,
			Message: "writegate: bulk execution is not supported; send the executions one by one",
		}
	case mysql.COM_QUIT:
		return &clientError{io.EOF}
	default:
		denial := engine.Deny(engine.BadProtocol, "protocol command %#02x is not supported; use SQL", code)
		s.gate.Refuse(s.describeOnly(fmt.Appendf(nil, "/* protocol command %#02x */", code)), denial)
		return denial
	}
}

// pass relays a command that runs no statement.
func (s *session) pass(x exchange, code byte, body []byte) error {
	err := s.roundTrip(&x, code, body)
	s.left.rowCount = x.rowCount
	return err
}

// list relays the rows of a cursor, or the columns of a table. Both servers fill a cursor when it is
// opened, and a write never opens one.
func (s *session) list(code byte, body []byte) error {
	if denial := s.gate.Revoked(); denial != nil {
		return denial
	}
	return s.guard.Prepare(guard.Read, func() error {
		if err := s.beginStatement(); err != nil {
			return err
		}
		if err := s.pass(exchange{shape: rowsOnly}, code, body); err != nil {
			return err
		}
		_, _ = s.endStatement()
		return nil
	})
}

// setOption keeps the option for itself, and has the server word the reply.
func (s *session) setOption(body []byte) error {
	if len(body) != 2 || binary.LittleEndian.Uint16(body) > multiStatementsOff {
		return codec.ErrMalformed
	}
	s.multi = body[0] == multiStatementsOn
	return s.pass(exchange{shape: results}, mysql.COM_SET_OPTION, []byte{multiStatementsOff, 0})
}

func quoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
