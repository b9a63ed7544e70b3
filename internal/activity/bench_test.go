package activity

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const pointSelect = "SELECT abalance FROM pgbench_accounts WHERE aid = 48213;"

// BenchmarkRecord times a session's part: batches are thrown away instead of written.
func BenchmarkRecord(b *testing.B) {
	l := &Log{reads: newReadStream(b.TempDir(), quiet, nil)}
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
					if err := l.Append(write(pointSelect, Succeeded), true); err != nil {
						b.Error(err)
					}
				}
			})
		})
	}
}

// BenchmarkMillion searches a log of 500,000 writes and 500,000 reads.
func BenchmarkMillion(b *testing.B) {
	l := open(b, b.TempDir())
	recorder := l.Reads(coder)
	oldest := advance(b, l, write(pointSelect, ""), Rejected)
	for range 500_000 {
		advance(b, l, write(pointSelect, ""), Succeeded)
		recorder.Record(read(pointSelect), 0)
	}
	require.NoError(b, l.Close())
	run := func(name string, step func() error) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, step())
			}
		})
	}
	run("newest", func() error { _, err := Query(l.dir, Filter{}); return err })
	run("no-match", func() error { _, err := Query(l.dir, Filter{Agent: "nobody"}); return err })
	run("prefix", func() error { _, err := Get(l.dir, oldest.ID[:10]); return err })
	run("open", func() error { return open(b, l.dir).Close() })
	run("verify", func() error { _, err := Verify(l.dir); return err })
}
