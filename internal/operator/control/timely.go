package control

import (
	"net/http"
	"time"
)

// timely is part of a body that widens access. A call that was held up, by the network or by a proxy that
// stalled, must not take effect after its sender has given up on it.
type timely struct {
	NotAfter time.Time `json:"not_after,omitzero"`
}

func (t timely) check() error {
	if !t.NotAfter.IsZero() && time.Now().After(t.NotAfter) {
		return failure(http.StatusConflict, "this reached the proxy too late, and changed nothing; send it again if you still want it")
	}
	return nil
}
