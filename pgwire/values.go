package pgwire

import (
	"encoding/binary"
	"strconv"

	"writegate/classify"
	"writegate/classify/postgres"
	"writegate/pgwire/codec"
)

// withValues completes a verdict that depends on bound values.
func withValues(verdict *classify.Verdict, bound codec.Arguments) *classify.Verdict {
	// The binary form of a text is the text.
	return postgres.WithSettings(withMode(verdict, bound), func(param int) (string, bool) {
		if param > bound.Count {
			return "", false
		}
		value := bound.Values(nil)[param-1]
		return string(value), value != nil
	})
}

// withMode completes a verdict that depends on the mode which is bound for lo_open.
func withMode(verdict *classify.Verdict, bound codec.Arguments) *classify.Verdict {
	return postgres.WithMode(verdict, func(param int) (int64, bool) {
		if param > bound.Count {
			return 0, false
		}
		value := bound.Values(nil)[param-1]
		if !bound.Formats.Binary(param - 1) {
			number, err := strconv.ParseInt(string(value), 10, 32)
			return number, err == nil
		}
		if len(value) != 4 {
			return 0, false
		}
		return int64(binary.BigEndian.Uint32(value)), true
	})
}
