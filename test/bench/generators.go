package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func preparePgbench(ctx context.Context, direct *path) error {
	_, err := output(ctx, "pgbench", "--initialize", "--quiet", direct.url())
	return err
}

// mix is pgbench scripts in the manner of ORMs and agents: longer, and with values of every sort.
var mix = []string{
	`SELECT a.aid AS "a_aid", a.bid AS "a_bid", a.abalance AS "a_abalance", b.bbalance AS "b_bbalance", t.tid AS "t_tid",
	   t.tbalance AS "t_tbalance" FROM pgbench_accounts AS a INNER JOIN pgbench_branches AS b ON b.bid = a.bid
	   LEFT OUTER JOIN pgbench_tellers AS t ON t.bid = b.bid AND t.tid = 1 + :n % 10 WHERE a.aid = :n ORDER BY a.aid ASC LIMIT 1`,
	`SELECT aid, abalance FROM pgbench_accounts WHERE aid IN (:n, :n + 1, :n + 2, :n + 30, :n + 400, 17, 1017, 20017)
	   AND filler NOT LIKE 'closed-:n%' ORDER BY abalance DESC, aid /*speaker='analyst',tokens=':n'*/`,
	`WITH recent AS (SELECT aid, abalance, rank() OVER (ORDER BY abalance DESC) AS place FROM pgbench_accounts
	   WHERE aid BETWEEN :n AND :n + 9) SELECT count(*), coalesce(sum(abalance), 0), max(place),
	   CASE WHEN avg(abalance) > 100.5 THEN 'high' ELSE 'low' END FROM recent`,
	`SELECT c.name, lower(coalesce(c.email, 'none')) AS email, count(o.id) AS orders, round(sum(o.total), 2) AS spent
	   FROM customers c LEFT JOIN orders o ON o.customer_id = c.id AND o.status <> 'deleted'
	   WHERE c.id = 1 + :n % 5 GROUP BY c.id, c.name, c.email HAVING count(o.id) >= 0`,
	`SELECT json_build_object('id', p.id, 'total', with_tax(p.total), 'seen', now()) FROM paid_orders p
	   WHERE p.customer_id = 1 + :n % 5 AND EXISTS (SELECT 1 FROM customers c WHERE c.id = p.customer_id AND c.name <> 'x:n')`,
}

// pgbench runs the scripts, or with none its own select by key.
func pgbench(clients int, scripts []string, flags ...string) generator {
	return func(ctx context.Context, r *rig, p *path, seconds int) (load, error) {
		dir, err := os.MkdirTemp(r.dir, "pgbench")
		if err != nil {
			return load{}, err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		args := slices.Concat(flags, []string{
			"--no-vacuum", "-c", strconv.Itoa(clients), "-j", strconv.Itoa(min(clients, 2)), "-T", strconv.Itoa(seconds),
			"--log", "--log-prefix", filepath.Join(dir, "latency"),
		})
		if len(scripts) == 0 {
			args = append(args, "--select-only")
		}
		for i, script := range scripts {
			file := filepath.Join(dir, fmt.Sprint("script", i))
			if err := os.WriteFile(file, []byte("\\set n random(1, 99000)\n"+script+";\n"), 0o600); err != nil {
				return load{}, err
			}
			args = append(args, "--file", file)
		}
		report, err := output(ctx, "pgbench", append(args, p.url())...)
		if err != nil {
			return load{}, err
		}
		l, err := totals(pgbenchTotals, report)
		if err != nil {
			return load{}, err
		}
		return l, readPgbenchLogs(dir, l.latencies)
	}
}

// readPgbenchLogs reads a line for each transaction, whose third field is its time in microseconds.
func readPgbenchLogs(dir string, latencies histogram) error {
	files, err := filepath.Glob(filepath.Join(dir, "latency*"))
	if err != nil {
		return err
	}
	for _, file := range files {
		log, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		for line := range strings.Lines(string(log)) {
			var client, number, micros int
			if _, err := fmt.Sscan(line, &client, &number, &micros); err != nil {
				return fmt.Errorf("pgbench logged %q: %w", line, err)
			}
			latencies[float64(micros)/1000]++
		}
	}
	return nil
}

func runSysbench(ctx context.Context, p *path, test string, args ...string) (string, error) {
	host, port, err := net.SplitHostPort(p.addr)
	if err != nil {
		return "", err
	}
	return output(ctx, "sysbench", slices.Concat([]string{
		test, "--db-driver=mysql", "--table-size=100000", "--mysql-db=" + p.db.Name,
		"--mysql-host=" + host, "--mysql-port=" + port, "--mysql-user=" + p.user, "--mysql-password=" + p.password,
	}, args)...)
}

func prepareSysbench(ctx context.Context, direct *path) error {
	_, err := runSysbench(ctx, direct, "oltp_read_only", "prepare")
	return err
}

func sysbench(test, preparedMode string, clients int) generator {
	return func(ctx context.Context, _ *rig, p *path, seconds int) (load, error) {
		report, err := runSysbench(ctx, p, test,
			"--threads="+strconv.Itoa(clients), "--db-ps-mode="+preparedMode, "--histogram", "--time="+strconv.Itoa(seconds), "run")
		if err != nil {
			return load{}, err
		}
		l, err := totals(sysbenchTotals, report)
		if err != nil {
			return load{}, err
		}
		for _, bar := range sysbenchBar.FindAllStringSubmatch(report, -1) {
			var latency float64
			var count int
			if _, err := fmt.Sscan(bar[1]+" "+bar[2], &latency, &count); err != nil {
				return load{}, err
			}
			l.latencies[latency] += count
		}
		return l, nil
	}
}

// Each pattern of totals finds the number of queries, then their rate.
var (
	pgbenchTotals  = regexp.MustCompile(`(?s)actually processed: (\d+).*?\ntps = ([\d.]+)`)
	sysbenchTotals = regexp.MustCompile(`queries: +(\d+) +\(([\d.]+) per sec`)
	sysbenchBar    = regexp.MustCompile(`(?m)^ *([\d.]+) \|\** +(\d+)$`)
)

func totals(pattern *regexp.Regexp, report string) (load, error) {
	l := load{latencies: histogram{}}
	found := pattern.FindStringSubmatch(report)
	if found == nil || found[1] == "0" {
		return l, fmt.Errorf("no queries are counted in this report:\n%s", report)
	}
	_, err := fmt.Sscan(found[1]+" "+found[2], &l.queries, &l.perSecond)
	return l, err
}
