package gate

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFirstFreeAsksAboutFewSteps(t *testing.T) {
	steps := make([]int, 10_000)
	for i := range steps {
		steps[i] = 2 * i
	}
	for _, used := range []int{0, 1, 5000, 9999} {
		asked := 0
		step, ok := firstFree(steps, func(step int) bool {
			asked++
			return step >= 2*used
		})
		assert.Equal(t, []any{2 * used, true}, []any{step, ok})
		assert.Less(t, asked, 20)
	}

	step, ok := firstFree(steps, func(step int) bool { return step == 6 })
	assert.Equal(t, []any{6, true}, []any{step, ok}, "one that was rolled back, among those that stand")
	_, ok = firstFree(steps, func(int) bool { return false })
	assert.False(t, ok)
}
