package store

import (
	"encoding/binary"
	"errors"

	"writegate/internal/activity"
)

// EncodeText packs the SQL and values of statements as they are, each after its length. JSON could take
// six times the room of a request that is already tens of megabytes.
func EncodeText(statements []activity.Statement) []byte {
	packed := make([]byte, 0, activity.TextBytes(statements)+16*len(statements))
	add := func(text *string) {
		if text == nil {
			packed = append(packed, 0)
			return
		}
		packed = append(binary.AppendUvarint(packed, uint64(len(*text))+1), *text...)
	}
	for _, s := range statements {
		packed = binary.AppendUvarint(packed, uint64(len(s.Params)))
		add(&s.SQL)
		add(&s.Body)
		for _, param := range s.Params {
			add(param)
		}
	}
	return packed
}

var errBadText = errors.New("the stored text of the request is damaged")

// DecodeText undoes EncodeText.
func DecodeText(packed []byte) (statements []activity.Statement, err error) {
	number := func() int {
		n, size := binary.Uvarint(packed)
		if size <= 0 || n > uint64(len(packed)) {
			packed, err = nil, errBadText
			return 0
		}
		packed = packed[size:]
		return int(n)
	}
	text := func() *string {
		n := number() - 1
		if n < 0 {
			return nil
		}
		if n > len(packed) {
			packed, err = nil, errBadText
			return nil
		}
		text := string(packed[:n])
		packed = packed[n:]
		return &text
	}
	for len(packed) > 0 {
		params := make([]*string, number())
		sql, body := text(), text()
		for i := range params {
			params[i] = text()
		}
		if sql == nil || body == nil {
			return nil, errBadText
		}
		statements = append(statements, activity.Statement{SQL: *sql, Body: *body, Params: params})
	}
	return statements, err
}
