package gate

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/classify"
)

func TestVerdictCacheKeepsWhatIsUsedThroughAFloodOfNewShapes(t *testing.T) {
	cache, hot := newVerdictCache(), &classify.Verdict{}
	cache.add([]byte("hot"), hot)
	const flood = 20 * cachedVerdicts
	for i := range flood {
		require.Same(t, hot, cache.get([]byte("hot")))
		cache.add([]byte(strconv.Itoa(i)), &classify.Verdict{Params: i})
	}
	kept := 0
	for i := range flood {
		if verdict := cache.get([]byte(strconv.Itoa(i))); verdict != nil {
			require.Equal(t, i, verdict.Params)
			kept++
		}
	}
	require.Equal(t, cachedVerdicts-1, kept)
}
