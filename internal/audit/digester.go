package audit

import (
	"slices"
	"time"
)

const (
	// blocksAtOnce and digestPause keep the digester to a small part of one core.
	blocksAtOnce = 64
	digestPause  = time.Millisecond
)

// digester makes the digests of full blocks while few reads are being recorded, so that the first search
// need not go through every line.
type digester struct {
	trail *Trail
	// seen is how many bytes had been written at its last turn, and covered at the last turn that left no block to do.
	seen, covered int64
}

func newDigester(t *Trail) *digester {
	return &digester{trail: t, covered: -blockBytes} // earlier runs have left files
}

func (d *digester) turn() {
	written := d.trail.reads.total.Load() + d.trail.refusals.total.Load()
	busy := written-d.seen >= blockBytes
	d.seen = written
	if busy || written-d.covered < blockBytes {
		return
	}
	// A file that cannot be read is left for a search to report.
	if more, _ := d.digestSome(); !more {
		d.covered = written
	}
}

func (d *digester) digestSome() (more bool, err error) {
	files, err := d.trail.openWritten()
	if err != nil {
		return false, err
	}
	defer files.Close()
	s, made := files.newSearch(), 0
	for _, file := range slices.Concat(files.reads, files.refusals) {
		info, err := file.Stat()
		if err != nil {
			return false, err
		}
		name := blockName{file: identityOf(file)}
		for name.number = info.Size()/blockBytes - 1; name.number >= 0; name.number-- {
			if s.digests.get(name) != nil {
				continue
			}
			if made++; made > blocksAtOnce {
				return true, nil
			}
			if _, err := s.block(file, name, info.Size(), nil, nil); err != nil {
				return false, err
			}
			time.Sleep(digestPause)
		}
	}
	return false, nil
}
