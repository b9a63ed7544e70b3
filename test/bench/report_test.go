package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachRoundStartsWithTheNextPath(t *testing.T) {
	turn := 0.0
	samples, err := interleave(4, []*path{{}, {}, {}}, func(*path) (float64, error) { turn++; return turn, nil })
	require.NoError(t, err)
	assert.Equal(t, [][]float64{{1, 6, 8, 10}, {2, 4, 9, 11}, {3, 5, 7, 12}}, samples)
	assert.Equal(t, []string{"7.0 / 6.5 / 6.0", "0.92"}, versus("%.1f", medians(samples, func(f float64) float64 { return f })))
}

func TestPercentileCountsEveryLatency(t *testing.T) {
	latencies := histogram{0.1: 50, 0.2: 48, 5: 1, 90: 1}
	assert.Equal(t, []float64{0.1, 5, 90}, []float64{latencies.percentile(0.5), latencies.percentile(0.99), latencies.percentile(1)})
}
