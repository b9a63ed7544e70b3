package engine

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBudgetGivesBackWhatItTook(t *testing.T) {
	memory := NewMemory()
	first, second, small := memory.NewBudget(), memory.NewBudget(), memory.NewBudget()
	for range 2 {
		require.Nil(t, first.Take(sessionBytes))
		require.Equal(t, errSessionFull, first.Take(1))
		require.Nil(t, second.Take(sharedBytes/copies-sessionBytes+2*SmallRequestBytes))
		require.Equal(t, errOverloaded, second.Take(1))
		require.Nil(t, small.Take(SmallRequestBytes), "a small request needs none of what is shared")
		require.Equal(t, errOverloaded, small.Take(1))
		for _, b := range []*Budget{first, second, small} {
			b.Give(1)
			b.Give(b.Used())
		}
	}
}
