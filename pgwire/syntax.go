package pgwire

import (
	"github.com/jackc/pgx/v5/pgproto3"

	"writegate/internal/engine"
	"writegate/pgwire/codec"
)

// unrunnable goes before a text that the server is only to check for syntax. The server parses the
// whole text of a Parse, and then refuses more than one statement before it looks any name up. So
// the Parse always fails, and nothing in the text is prepared or run, however the server reads it.
const unrunnable = "SELECT;SELECT;"

// failText is fail for a text that is denied. For a syntax error, the server gets to say what is wrong.
func (s *session) failText(denial *engine.Denial, sql string) {
	if denial.Code != engine.BadSyntax {
		s.fail(denial)
		return
	}
	s.parseOwn(reply{show: showErrors, denial: denial, explains: true}, s.charset.Load().EncodeLossy(unrunnable+sql), nil)
	s.link.drain()
}

// explained gives the server's own error for a text that failText sent, marked as the proxy's
// refusal. If the server's parser found no fault, it gives the denial.
func explained(message []byte, denial *engine.Denial, charset *codec.Charset) []byte {
	var report pgproto3.ErrorResponse
	if report.Decode(message[codec.HeaderBytes:]) == nil && report.Routine != "exec_parse_message" {
		report.Message = (&engine.Denial{Text: report.Message}).Error()
		report.Position = max(0, report.Position-int32(len(unrunnable)))
		if encoded, err := report.Encode(nil); err == nil {
			return encoded
		}
	}
	return appendDenial(nil, "ERROR", denial, charset)
}
