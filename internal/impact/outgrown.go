package impact

import (
	"context"

	"writegate/internal/activity"
)

// Destroyed looks again at what a DROP or TRUNCATE would take away, as its card did. It gives nil for
// any other statement.
func Destroyed(ctx context.Context, job Job, part, statement int) *activity.Impact {
	p := newPreview(ctx, job)
	defer p.close()
	p.part = part
	a := parseAlteration(p.read(statement).code)
	if a == nil || a.verb != "drop" && a.verb != "truncate" || a.noun == "index" {
		return nil
	}
	var f finding
	p.examineAlteration(a, &f)
	return f.impact()
}
