package audit

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"writegate/internal/activity"
)

// Record is a line of the chain.
type Record struct {
	Seq    uint64
	Logged time.Time
	Entry  activity.Entry
	// SameStatements and SameOriginal say which lists leave their SQL and values to the request's record before.
	SameStatements, SameOriginal bool
}

// Replay visits the chain's records whose numbers are above after, oldest first. It passes over damaged
// lines, which are Verify's to report, and would here only hide the rest.
func Replay(stateDir string, after uint64, visit func(*Record) error) error {
	file, err := os.Open(filepath.Join(stateDir, ChainFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot read the activity log: %w", err)
	}
	defer func() { _ = file.Close() }()
	for lines := bufio.NewReaderSize(file, scanBytes); err == nil; {
		var line []byte
		if line, err = lines.ReadBytes('\n'); err != nil && !errors.Is(err, io.EOF) {
			return fmt.Errorf("cannot read the activity log: %w", err)
		}
		l, _, linked := readLink(line)
		if linked && l.Seq <= after {
			continue
		}
		r, bad := decodeRecord(line)
		if errors.Is(bad, ErrNewer) {
			return bad
		}
		if bad != nil || !linked {
			continue
		}
		r.DeriveOutcome()
		if err := visit(&Record{l.Seq, r.Logged, r.Entry, r.SameText || r.StatementsAt != nil, r.SameText || r.OriginalAt != nil}); err != nil {
			return err
		}
	}
	return nil
}

// LastRecord gives the number of the newest record of a chain that may be in use, or 0 if it cannot be told.
func LastRecord(stateDir string) uint64 {
	file, err := os.Open(filepath.Join(stateDir, ChainFile))
	if err != nil {
		return 0
	}
	defer func() { _ = file.Close() }()
	var last link
	_ = scanBack(file, true, func(line []byte, _ int64) (more bool) {
		last, _, more = readLink(line)
		return !more
	})
	return last.Seq
}
