package main

import (
	"fmt"
	"slices"
	"strings"
)

// table is the head of a Markdown table. Its first column, the scenario's name, goes without saying.
type table struct {
	title, note string
	columns     []string
}

func (t *table) printHead() {
	fmt.Printf("\n### %s\n\n%s\n\n", t.title, t.note)
	printRow(append([]string{"Scenario"}, t.columns...))
	fmt.Println("|---|" + strings.Repeat("--:|", len(t.columns)))
}

func printRow(cells []string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

// interleave gives each path its turns, starting each round with the next path so that drift in the
// machine falls on all alike.
func interleave[T any](rounds int, paths []*path, turn func(*path) (T, error)) ([][]T, error) {
	samples := make([][]T, len(paths))
	for round := range rounds {
		for step := range paths {
			i := (round + step) % len(paths)
			sample, err := turn(paths[i])
			if err != nil {
				return nil, fmt.Errorf("%s: %w", paths[i].name, err)
			}
			samples[i] = append(samples[i], sample)
		}
	}
	return samples, nil
}

// medians gives one figure's median for each path.
func medians[T any](samples [][]T, figure func(T) float64) []float64 {
	result := make([]float64, len(samples))
	for i, turns := range samples {
		var figures []float64
		for _, turn := range turns {
			figures = append(figures, figure(turn))
		}
		result[i] = median(figures)
	}
	return result
}

func median(figures []float64) float64 {
	slices.Sort(figures)
	return (figures[(len(figures)-1)/2] + figures[len(figures)/2]) / 2
}

// versus spells each path's figure, then writegate's as a ratio of the peer's.
func versus(format string, figures []float64) []string {
	var cells []string
	for _, figure := range figures {
		cells = append(cells, fmt.Sprintf(format, figure))
	}
	peer, writegate := figures[len(figures)-2], figures[len(figures)-1]
	if peer == 0 {
		return []string{strings.Join(cells, " / "), "-"}
	}
	return []string{strings.Join(cells, " / "), fmt.Sprintf("%.2f", writegate/peer)}
}

// histogram counts latencies in milliseconds.
type histogram map[float64]int

// percentile gives the least latency that the fraction of all do not exceed.
func (h histogram) percentile(fraction float64) float64 {
	total, seen := 0, 0
	var latencies []float64
	for latency, count := range h {
		total += count
		latencies = append(latencies, latency)
	}
	slices.Sort(latencies)
	for _, latency := range latencies {
		if seen += h[latency]; float64(seen) >= fraction*float64(total) {
			return latency
		}
	}
	return 0
}
