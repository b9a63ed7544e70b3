package engine

import (
	"context"
	"log/slog"
	"runtime/debug"
	"time"
)

// ErrPanicked is what the client of a session that panicked is told.
var ErrPanicked = Deny(Terminated, "the proxy failed on this request and ended the session; connect again")

// RecoverPanic, when deferred, turns a panic into the end of one session alone. It logs the panic, and
// calls end with ErrPanicked.
func RecoverPanic(log func() *slog.Logger, end func(cause *Denial)) {
	if failure := recover(); failure != nil {
		log().Error("panic in a session", "panic", failure, "stack", string(debug.Stack()))
		end(ErrPanicked)
	}
}

// CancelPause spaces repeated cancels. One that overtakes its statement on the way to the server is lost.
const CancelPause = 100 * time.Millisecond

// CancelWhenDone calls cancel from the moment that ctx ends, again and again, until answered is called.
// Once answered has returned no cancel is under way, so none can hit what is sent next.
func CancelWhenDone(ctx context.Context, cancel func()) (answered func()) {
	done, idle := make(chan struct{}), make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(idle)
		for {
			cancel()
			select {
			case <-done:
				return
			case <-time.After(CancelPause):
			}
		}
	})
	return func() {
		if close(done); !stop() {
			<-idle
		}
	}
}
