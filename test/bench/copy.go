package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"writegate/classify"
)

var copyTable = &table{
	title:   "A large result",
	note:    "COPY TO STDOUT, in rows of 100 bytes. Figures are direct / PgBouncer / writegate, and ratios are writegate's to PgBouncer's.",
	columns: []string{"MB", "MB/s", "Ratio", "CPU a GB, s", "Ratio", "writegate's memory, MB: before / peak"},
}

// download is one turn's COPY. As a writer it counts the bytes, and looks at the proxy's memory
// after every few megabytes.
type download struct {
	path                      *path
	bytes, nextLook           int
	seconds, cpu, first, peak float64
}

func (d *download) Write(p []byte) (int, error) {
	if d.bytes += len(p); d.bytes >= d.nextLook {
		_, memory, err := d.path.usage()
		if err != nil {
			return 0, err
		}
		d.peak, d.nextLook = max(d.peak, memory), d.bytes+4<<20
	}
	return len(p), nil
}

func copyOut(ctx context.Context, p *path, size int) (*download, error) {
	conn, err := pgconn.Connect(ctx, p.url())
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	d := &download{path: p}
	if _, d.first, err = p.usage(); err != nil {
		return nil, err
	}
	start := time.Now()
	d.cpu, err = p.cpuFor(func() error {
		_, err := conn.CopyTo(ctx, d, fmt.Sprintf("COPY (SELECT repeat('x', 99) FROM (SELECT generate_series(1, %d)) AS n) TO STDOUT", size/100))
		return err
	})
	d.seconds = time.Since(start).Seconds()
	if err == nil && d.bytes != size {
		err = fmt.Errorf("received %d bytes of %d", d.bytes, size)
	}
	return d, err
}

func copyScenarios() []scenario {
	return []scenario{{"postgres/copy", copyTable, func(ctx context.Context, b *bench) ([][]string, error) {
		r, err := b.rig(ctx, classify.Postgres)
		if err != nil {
			return nil, err
		}
		turns, err := interleave(b.rounds, r.paths, func(p *path) (*download, error) { return copyOut(ctx, p, b.copyBytes) })
		if err != nil {
			return nil, err
		}
		writegate, peak := turns[len(turns)-1], 0.0
		for _, d := range writegate {
			peak = max(peak, d.peak)
		}
		megabytes := float64(b.copyBytes) / 1e6
		return [][]string{slices.Concat(
			[]string{fmt.Sprintf("%.0f", megabytes)},
			versus("%.0f", medians(turns, func(d *download) float64 { return megabytes / d.seconds })),
			versus("%.2f", medians(turns[1:], func(d *download) float64 { return d.cpu * 1000 / megabytes })),
			[]string{fmt.Sprintf("%.0f / %.0f", writegate[0].first/1e6, peak/1e6)},
		)}, nil
	}}}
}
