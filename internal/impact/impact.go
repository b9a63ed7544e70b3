// Package impact says what a held write would touch, from reads derived from its text. It never
// runs the write.
package impact

import (
	"context"
	"time"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/wire"
)

// Job is one request to look at.
type Job struct {
	Dialect    classify.Dialect
	Request    *wire.Request
	Classifier classify.Classifier
	// Timeout limits the counting for the whole request.
	Timeout time.Duration
}

// Preview reports the impact of each write in the request, in order and at most once each. It has
// stopped using the request's database when it returns.
func Preview(ctx context.Context, job Job, report func(part, statement int, impact *activity.Impact)) {
}

// Irreversible reports whether some write of the request targets a table that cannot roll back.
func Irreversible(ctx context.Context, job Job) (bool, error) {
	return false, nil
}
