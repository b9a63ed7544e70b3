package audit

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
)

const scanBytes = 256 << 10

// scanBack visits a file's lines from last to first, until visit returns false. A last line with no
// newline is torn or still being written, and is visited only if unfinished is set.
func scanBack(file *os.File, unfinished bool, visit func(line []byte, offset int64) bool) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return scanBackFrom(file, info.Size(), make([]byte, scanBytes), unfinished, visit)
}

// scanBackFrom is scanBack on the file up to end.
func scanBackFrom(file *os.File, end int64, buffer []byte, unfinished bool, visit func(line []byte, offset int64) bool) error {
	var starts []int
	for end > 0 {
		base := max(end-int64(len(buffer)), 0)
		n, err := file.ReadAt(buffer[:end-base], base)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		chunk := buffer[:n]
		if starts = lineStarts(starts[:0], chunk, base == 0); len(starts) == 0 && base > 0 {
			buffer = make([]byte, 2*len(buffer))
			continue
		}
		for _, start := range slices.Backward(starts) {
			line, whole := bytes.CutSuffix(chunk[start:], []byte("\n"))
			if (whole || unfinished) && !visit(line, base+int64(start)) {
				return nil
			}
			chunk = chunk[:start]
		}
		end = base + int64(len(chunk))
	}
	return nil
}

// lineStarts searches forwards, which the standard library does many times faster than backwards.
func lineStarts(starts []int, chunk []byte, startOfFile bool) []int {
	for at := 0; at < len(chunk); {
		if at > 0 || startOfFile {
			starts = append(starts, at)
		}
		length := bytes.IndexByte(chunk[at:], '\n')
		if length < 0 {
			break
		}
		at += length + 1
	}
	return starts
}
