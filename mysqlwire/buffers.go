package mysqlwire

import (
	"sync"
)

// buffers belong to a session only while it handles a command, so idle sessions hold none.
type buffers struct {
	fromServer [32 << 10]byte
	toClient   [33 << 10]byte
	toServer   [16 << 10]byte
}

var bufferPool = sync.Pool{New: func() any { return new(buffers) }}
