package control

import (
	"bufio"
	"encoding/json"

	"writegate/internal/activity"
)

// writeJSON writes a value on one line. An entry's long texts are escaped as they go, so that an answer takes
// little more memory than the entry does. A failure to write is out's to remember.
func writeJSON(out *bufio.Writer, value any) error {
	var texts activity.LongTexts
	switch v := value.(type) {
	case activity.Entry:
		value = texts.SetAside(v)
	case *activity.Entry:
		value = texts.SetAside(*v)
	case []activity.Entry:
		if len(v) > 0 {
			return writeEntries(out, v)
		}
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	texts.Write(out, encoded, func(_, text []byte) []byte {
		quoted, _ := json.Marshal(string(text)) // A string always encodes.
		return quoted
	})
	_, err = out.Write(nil)
	return err
}

func writeEntries(out *bufio.Writer, entries []activity.Entry) error {
	separator := byte('[')
	for i := range entries {
		_ = out.WriteByte(separator)
		if err := writeJSON(out, &entries[i]); err != nil {
			return err
		}
		separator = ','
	}
	return out.WriteByte(']')
}
