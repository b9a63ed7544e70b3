package mysqlwire

import (
	mysqlclass "writegate/classify/mysql"
	"writegate/mysqlwire/codec"
)

// grantCensor takes the password's hash out of the rows of SHOW GRANTS, which have one column of text.
func grantCensor(binary bool) func(row []byte) []byte {
	return func(row []byte) []byte {
		f := codec.Fields{Rest: row}
		var censored []byte
		if binary {
			censored = append(censored, f.Bytes(2)...) // the header and the bitmap of NULLs
		}
		return codec.AppendCounted(censored, mysqlclass.WithoutCredentials(f.Counted()))
	}
}

// relayCensored passes the next row through the exchange's censor.
func (s *session) relayCensored(x *exchange) error {
	payload, err := s.peekWhole(x)
	if err != nil {
		return err
	}
	if len(payload) == codec.MaxPayload {
		return errBadReply
	}
	row := x.censor(payload)
	s.fromServer.Take(codec.HeaderSize + len(payload))
	if x.table.wants(len(row)) {
		x.table.row(row)
	}
	s.toClient.Packet(row)
	return nil
}
