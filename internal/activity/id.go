package activity

import (
	"math/rand/v2"
	"sync/atomic"
)

const (
	idLength = 12
	idBits   = 5 * idLength
	// idAlphabet leaves out i, l, o and u, which are misread.
	idAlphabet = "0123456789abcdefghjkmnpqrstvwxyz"
)

// An id is a scrambled counter. The counter starts at random among 2^60 numbers, so that the runs of
// proxies do not meet, even if they start together.
var (
	idStart = rand.Uint64() //nolint:gosec // ids are not secrets
	idCount atomic.Uint64
)

// NewID makes an id that no other request has. Ids differ from their first characters on, so a short
// prefix names one. They are not secrets.
func NewID() string { return string(AppendID(make([]byte, 0, idLength))) }

// AppendID appends a new id, without allocating.
func AppendID(dst []byte) []byte {
	const mask = 1<<idBits - 1
	n := idStart + idCount.Add(1)
	// Each step can be undone, so different counts give different ids.
	for range 2 {
		n = n * 0x9e3779b97f4a7c15 & mask
		n ^= n >> (idBits / 2)
	}
	for range idLength {
		dst = append(dst, idAlphabet[n&31])
		n >>= 5
	}
	return dst
}
