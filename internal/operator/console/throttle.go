package console

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"
)

const (
	freeGuesses   = 5
	guessInterval = 2 * time.Second
	maxGuessers   = 4096
)

// throttle slows each address that keeps guessing wrong.
type throttle struct {
	mu        sync.Mutex
	addresses *simplelru.LRU[string, *rate.Limiter]
}

func newThrottle() *throttle {
	addresses, _ := simplelru.NewLRU[string, *rate.Limiter](maxGuessers, nil) // fails only for a size below one
	return &throttle{addresses: addresses}
}

// try runs guess and reports true, unless the address has used up its wrong guesses.
func (t *throttle) try(address string, guess func() (right bool)) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	limiter, ok := t.addresses.Get(address)
	if !ok {
		limiter = rate.NewLimiter(rate.Every(guessInterval), freeGuesses)
		t.addresses.Add(address, limiter)
	}
	if limiter.Tokens() < 1 {
		return false
	}
	if !guess() {
		limiter.Allow()
	}
	return true
}
