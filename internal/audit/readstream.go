package audit

import (
	"bytes"
	"errors"
	"log/slog"
	"maps"
	"os"
	"sync"
	"sync/atomic"

	"gopkg.in/natefinch/lumberjack.v2"
)

const (
	readsFileMiB     = 64
	readsFilesOld    = 7
	refusalsFilesOld = 1
	// A batch is flushed early from earlyBatchBytes. Past maxBatchBytes the disk is not keeping up,
	// and reads are dropped.
	earlyBatchBytes = 512 << 10
	maxBatchBytes   = 16 << 20
	// keptBatchBytes is the largest buffer that is used again, so that a burst's memory is given back.
	keptBatchBytes = 2 << 20
)

// readStream gathers lines in one buffer while the other is written.
type readStream struct {
	logger  *slog.Logger
	written func(batch []byte)
	filling chan struct{}
	// total counts the bytes that have been written.
	total atomic.Int64

	mu      sync.Mutex
	batch   []byte
	clock   clock
	logged  int64
	dropped map[string]uint64
	// allowances has each agent's.
	allowances map[string]*allowance

	flushing sync.Mutex
	file     *lumberjack.Logger
	spare    []byte
	failing  bool
}

func newReadStream(path string, oldFiles int, logger *slog.Logger, written func([]byte)) *readStream {
	return &readStream{
		logger: logger, written: written, filling: make(chan struct{}, 1), dropped: map[string]uint64{},
		file: &lumberjack.Logger{Filename: path, MaxSize: readsFileMiB, MaxBackups: oldFiles}, allowances: map[string]*allowance{},
	}
}

// room reports whether the batch takes another line, and counts a drop if not. The caller holds mu.
func (s *readStream) room(connection string) bool {
	if len(s.batch) < earlyBatchBytes {
		return true
	}
	select {
	case s.filling <- struct{}{}:
	default:
	}
	if len(s.batch) < maxBatchBytes {
		return true
	}
	s.dropped[connection]++
	return false
}

func (s *readStream) flush() {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	s.mu.Lock()
	batch := s.batch
	s.batch, s.spare = s.spare, nil
	s.mu.Unlock()
	if cap(batch) <= keptBatchBytes {
		s.spare = batch[:0]
	}
	if len(batch) == 0 {
		return
	}
	n, err := s.write(batch)
	s.total.Add(int64(n))
	whole := bytes.LastIndexByte(batch[:n], '\n') + 1
	s.written(batch[:whole])
	s.countDropped(batch[whole:])
	if err != nil && !s.failing {
		s.logger.Error("reads cannot be recorded; they go on, and are counted as dropped", "error", err)
	}
	s.failing = err != nil
}

// write opens the file anew for each batch, so that none goes into a file that has been deleted.
func (s *readStream) write(batch []byte) (int, error) {
	if endsTorn(s.file.Filename) {
		if _, err := s.file.Write([]byte("\n")); err != nil {
			return 0, errors.Join(err, s.file.Close())
		}
	}
	n, err := s.file.Write(batch)
	return n, errors.Join(err, s.file.Close())
}

func endsTorn(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return false
	}
	var last [1]byte
	_, err = file.ReadAt(last[:], info.Size()-1)
	return err == nil && last[0] != '\n'
}

func (s *readStream) countDropped(lines []byte) {
	var read summary
	for line := range bytes.Lines(lines) {
		if read.read(line) == nil {
			s.mu.Lock()
			s.dropped[string(read.connection)]++
			s.mu.Unlock()
		}
	}
}

func (s *readStream) droppedCounts() map[string]uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.dropped)
}
