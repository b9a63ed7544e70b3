package audit

import (
	"path/filepath"
	"testing"
	"time"
)

const pointSelect = "SELECT abalance FROM pgbench_accounts WHERE aid = 48213;"

// BenchmarkRecord times a session's part: batches are thrown away instead of written.
func BenchmarkRecord(b *testing.B) {
	l := &Trail{reads: newReadStream(filepath.Join(b.TempDir(), ReadsFile), readsFilesOld, quiet, nil)}
	recorder, r := l.Reads(coder), read(pointSelect)
	b.ReportAllocs()
	for b.Loop() {
		if recorder.Record(r, time.Millisecond); len(l.reads.batch) > earlyBatchBytes {
			l.reads.batch = l.reads.batch[:0]
		}
	}
}

func BenchmarkSyncedAppend(b *testing.B) {
	for name, writers := range map[string]int{"few": 1, "many": 16} {
		b.Run(name, func(b *testing.B) {
			l := open(b, b.TempDir())
			b.SetParallelism(writers)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if receipt, err := l.Chain.Append(write(pointSelect), false); err != nil || receipt.Sync() != nil {
						b.Error("the record was not synced", err)
					}
				}
			})
		})
	}
}
