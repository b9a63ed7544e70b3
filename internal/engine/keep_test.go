package engine

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKeptMemoryLastsAsLongAsItsOwner(t *testing.T) {
	memory := NewMemory()
	greedy, modest := memory.NewBudget(), memory.NewBudget()
	owner := new([64]byte)
	require.Nil(t, Keep(greedy, owner, sharedBytes))

	require.Equal(t, errOverloaded, Keep(greedy, new([64]byte), 1))
	require.Equal(t, errOverloaded, modest.Take(1<<20))
	require.False(t, new(HeldResult).Fits(modest, 1<<20))
	require.Nil(t, Keep(modest, new([64]byte), 1<<10), "a session's first block is free")
	runtime.KeepAlive(owner)

	require.Nil(t, modest.Take(1<<20))
	require.True(t, new(HeldResult).Fits(modest, 1<<20))
}
