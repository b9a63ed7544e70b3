package pgwire

import (
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"writegate/internal/engine"
	"writegate/pgwire/codec"
)

// Error codes of the server's that the proxy acts on.
const (
	codeCancelled         = "57014"
	codeActiveTransaction = "25001"
	codeNoTransaction     = "25P01"
)

// appendReport frames an ErrorResponse or a NoticeResponse of the proxy's own.
func appendReport(dst []byte, kind byte, severity, code string, text []byte, position int) []byte {
	body := []byte("S" + severity + "\x00V" + severity + "\x00C" + code + "\x00M")
	body = append(body, strings.ReplaceAll(string(text), "\x00", " ")...)
	if position > 0 {
		body = append(body, "\x00P"+strconv.Itoa(position)...)
	}
	return codec.AppendMessage(dst, kind, body, []byte{0, 0})
}

func appendDenial(dst []byte, severity string, denial *engine.Denial, charset *codec.Charset) []byte {
	return appendReport(dst, codec.MsgError, severity, denial.Code.SQLState, charset.EncodeLossy(denial.Error()), denial.Position)
}

func appendNotice(dst []byte, text string, charset *codec.Charset) []byte {
	return appendReport(dst, codec.MsgNotice, "NOTICE", "00000", charset.EncodeLossy("writegate: "+text), 0)
}

// reportField finds a field in the body of an ErrorResponse or a NoticeResponse, which may be cut.
func reportField(body []byte, code byte) []byte {
	for f := (codec.Fields{Rest: body}); len(f.Rest) > 1; {
		if field := f.CString(); len(field) > 0 && field[0] == code {
			return field[1:]
		}
	}
	return nil
}

// shiftPosition moves an error's position by the characters that preceded its statement.
func shiftPosition(message []byte, by int) []byte {
	var report pgproto3.ErrorResponse
	if report.Decode(message[codec.HeaderBytes:]) != nil || report.Position == 0 {
		return message
	}
	report.Position += int32(by)
	if shifted, err := report.Encode(nil); err == nil {
		return shifted
	}
	return message
}
