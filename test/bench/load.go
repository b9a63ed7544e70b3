package main

import (
	"context"
	"fmt"
	"slices"

	"writegate/classify"
)

var loadColumns = []string{"Queries/s", "Ratio", "p50, ms", "Ratio", "p99, ms", "Ratio", "CPU a query, µs", "Ratio"}

var (
	postgresLoad = &table{
		title: "PostgreSQL under pgbench",
		note: "Figures are direct / PgBouncer / writegate, and ratios are writegate's to PgBouncer's. " +
			"In churn each query has a new connection, for which PgBouncer reuses a server's session.",
		columns: loadColumns,
	}
	mysqlLoad = &table{
		title: "MySQL under sysbench",
		note: "Figures are direct / HAProxy / writegate, and ratios are writegate's to HAProxy's. " +
			"Latency in read-only is that of a transaction of 16 queries.",
		columns: loadColumns,
	}
)

// load is what one turn of a load generator came to.
type load struct {
	queries, perSecond float64
	latencies          histogram
	cpu                float64
}

type generator func(ctx context.Context, r *rig, p *path, seconds int) (load, error)

func loadScenarios() (all []scenario) {
	for _, mode := range []string{"simple", "extended", "prepared"} {
		for _, clients := range []int{1, 16, 64} {
			all = append(all, loadScenario(classify.Postgres, fmt.Sprintf("%s/%d", mode, clients), pgbench(clients, nil, "-M", mode)))
		}
	}
	return append(all,
		loadScenario(classify.Postgres, "mix/16", pgbench(16, mix)),
		loadScenario(classify.Postgres, "churn/4", pgbench(4, nil, "--connect")),
		loadScenario(classify.MySQL, "point-text/16", sysbench("oltp_point_select", "disable", 16)),
		loadScenario(classify.MySQL, "point-text/64", sysbench("oltp_point_select", "disable", 64)),
		loadScenario(classify.MySQL, "point-prepared/16", sysbench("oltp_point_select", "auto", 16)),
		loadScenario(classify.MySQL, "read-only-text/16", sysbench("oltp_read_only", "disable", 16)),
		loadScenario(classify.MySQL, "read-only-prepared/16", sysbench("oltp_read_only", "auto", 16)),
	)
}

func loadScenario(dialect classify.Dialect, name string, generate generator) scenario {
	s := scenario{name: string(dialect) + "/" + name, table: postgresLoad}
	if dialect == classify.MySQL {
		s.table = mysqlLoad
	}
	s.run = func(ctx context.Context, b *bench) ([][]string, error) {
		r, err := b.rig(ctx, dialect)
		if err != nil {
			return nil, err
		}
		turns, err := interleave(b.rounds, r.paths, func(p *path) (l load, err error) {
			cpu, err := p.cpuFor(func() (err error) {
				l, err = generate(ctx, r, p, b.seconds)
				return err
			})
			l.cpu = cpu
			return l, err
		})
		if err != nil {
			return nil, err
		}
		return [][]string{slices.Concat(
			versus("%.0f", medians(turns, func(l load) float64 { return l.perSecond })),
			versus("%.2f", medians(turns, func(l load) float64 { return l.latencies.percentile(0.50) })),
			versus("%.2f", medians(turns, func(l load) float64 { return l.latencies.percentile(0.99) })),
			versus("%.1f", medians(turns[1:], func(l load) float64 { return l.cpu * 1e6 / l.queries })),
		)}, nil
	}
	return s
}
