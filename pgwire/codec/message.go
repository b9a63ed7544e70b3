package codec

import (
	"encoding/binary"
)

// HeaderBytes is a message's type and length. The length counts itself and not the type.
const HeaderBytes = 5

// Messages from the client.
const (
	MsgBind         = 'B'
	MsgClose        = 'C'
	MsgCopyData     = 'd'
	MsgCopyDone     = 'c'
	MsgCopyFail     = 'f'
	MsgDescribe     = 'D'
	MsgExecute      = 'E'
	MsgFlush        = 'H'
	MsgFunctionCall = 'F'
	MsgParse        = 'P'
	MsgPassword     = 'p'
	MsgQuery        = 'Q'
	MsgSync         = 'S'
	MsgTerminate    = 'X'
)

// Messages from the server.
const (
	MsgBindComplete         = '2'
	MsgCloseComplete        = '3'
	MsgCommandComplete      = 'C'
	MsgCopyInResponse       = 'G'
	MsgDataRow              = 'D'
	MsgEmptyQuery           = 'I'
	MsgError                = 'E'
	MsgNoData               = 'n'
	MsgNotice               = 'N'
	MsgNotification         = 'A'
	MsgParameterDescription = 't'
	MsgParameterStatus      = 'S'
	MsgParseComplete        = '1'
	MsgPortalSuspended      = 's'
	MsgReady                = 'Z'
	MsgRowDescription       = 'T'
)

// EndsRequest reports whether the server answers a message of this type with ReadyForQuery.
func EndsRequest(kind byte) bool {
	return kind == MsgSync || kind == MsgQuery || kind == MsgFunctionCall
}

// What a Describe or a Close is of.
const (
	OfStatement = 'S'
	OfPortal    = 'P'
)

// Header reads a message's type and whole size. A size below HeaderBytes is malformed.
func Header(b []byte) (kind byte, size int) {
	return b[0], 1 + int(int32(binary.BigEndian.Uint32(b[1:])))
}

// AppendMessage frames the concatenation of pieces.
func AppendMessage(dst []byte, kind byte, pieces ...[]byte) []byte {
	at := len(dst)
	dst = append(dst, kind, 0, 0, 0, 0)
	for _, piece := range pieces {
		dst = append(dst, piece...)
	}
	binary.BigEndian.PutUint32(dst[at+1:], uint32(len(dst)-at-1))
	return dst
}

// CString gives a string with its NUL.
func CString(s string) []byte { return append([]byte(s), 0) }
