package main

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"time"

	"writegate/classify"
	"writegate/classify/mysql"
	"writegate/classify/postgres"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

var classifyTable = &table{
	title:   "Classifying against size",
	note:    "An INSERT of many rows, with no cache. Growth is linear where the time a byte stays level.",
	columns: []string{"KB", "ms", "ns a byte"},
}

func classifyScenarios() (all []scenario) {
	for _, dialect := range testdb.Dialects {
		all = append(all, scenario{string(dialect) + "/classify", classifyTable, func(ctx context.Context, b *bench) (rows [][]string, err error) {
			classifier := lab.Pick[classify.Classifier](dialect, postgres.New(nil, classify.Vouched{}), mysql.New(nil, classify.Vouched{}))
			for size := 1000; size <= 10_000_000 && ctx.Err() == nil; size *= 10 {
				sql := insertOfSize(size)
				var nanoseconds []float64
				for range b.rounds {
					runtime.GC()
					repeats, start := max(1, 1_000_000/size), time.Now()
					for range repeats {
						if verdict := classifier.Classify(sql, classify.Env{}); verdict.Kind != classify.Edit || verdict.Fault != nil {
							return nil, fmt.Errorf("%d bytes were judged %s: %s", size, verdict.Kind, verdict.Reason)
						}
					}
					nanoseconds = append(nanoseconds, float64(time.Since(start))/float64(repeats))
				}
				typical := median(nanoseconds)
				rows = append(rows, []string{fmt.Sprint(size / 1000), fmt.Sprintf("%.3f", typical/1e6), fmt.Sprintf("%.1f", typical/float64(len(sql)))})
			}
			return rows, ctx.Err()
		}})
	}
	return all
}

func insertOfSize(size int) string {
	var sql strings.Builder
	sql.WriteString("INSERT INTO orders (id, customer_id, total, status) VALUES (0, 1, 0.50, 'new')")
	for id := 1; sql.Len() < size; id++ {
		fmt.Fprintf(&sql, ", (%d, %d, %d.25, 'status %[1]d')", id, id%5+1, id%1000)
	}
	return sql.String()
}
