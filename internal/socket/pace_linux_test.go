package socket

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAReaderAheadOfALongStreamPauses(t *testing.T) {
	var p pacer
	p.read(100, 8192)
	assert.False(t, p.due(), "a small reply")
	p.read(bulkBytes, bulkBytes)
	p.read(4096, 4096)
	assert.False(t, p.due(), "a full buffer, as TLS reads")
	p.read(100_000, 256_000)
	assert.False(t, p.due(), "a sender that is fast enough")
	p.read(8192, 256_000)
	assert.True(t, p.due())
	p.wrote()
	assert.False(t, p.due(), "the next request")
}
