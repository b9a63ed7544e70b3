package render

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"writegate/classify"
	"writegate/internal/activity"
)

// Count spells a number of things, as in "1 row" and "1,200 rows".
func Count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// Span spells a length of time in its two largest units.
func Span(d time.Duration) string {
	seconds := int64(max(d, 0).Round(time.Second) / time.Second)
	switch {
	case seconds < 60:
		return fmt.Sprintf("%ds", seconds)
	case seconds < 3600:
		return fmt.Sprintf("%dm%02ds", seconds/60, seconds%60)
	case seconds < 48*3600:
		return fmt.Sprintf("%dh%02dm", seconds/3600, seconds/60%60)
	default:
		return fmt.Sprintf("%dd%02dh", seconds/86400, seconds/3600%24)
	}
}

// Moment spells a time in the local zone.
func Moment(at time.Time) string { return at.Local().Format("2006-01-02 15:04:05 MST") }

// KindTone colours a kind by how much it can do.
func KindTone(kind classify.Kind) Tone {
	switch kind {
	case classify.Read:
		return Good
	case classify.Edit:
		return Caution
	default:
		return Danger
	}
}

func statusTone(status activity.Status) Tone {
	switch status {
	case activity.Succeeded:
		return Good
	case activity.Pending, activity.Running:
		return Caution
	default:
		return removedTone
	}
}

// literal spells a value as SQL would, so that NULL, 'NULL' and an empty text all differ.
func literal(value *string) string {
	if value == nil {
		return "NULL"
	}
	return "'" + strings.ReplaceAll(*value, "'", "''") + "'"
}
