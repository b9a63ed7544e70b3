package impact

import (
	"writegate/internal/activity"
	"writegate/internal/impact/capture"
)

// keptSampleRows is how many of a table's kept rows a card shows.
const keptSampleRows = 5

// SampleOf gives the first of a table's changes as a card shows them.
func SampleOf(t *capture.Table) *activity.Sample {
	cells := func(row capture.Row) (texts []*string) {
		for i, value := range row {
			if texts = append(texts, nil); value != nil {
				texts[i] = new(t.Columns[i].Text(value))
			}
		}
		return texts
	}
	sample := &activity.Sample{Columns: namesOf(t.Columns)}
	for _, change := range t.Changes[:min(len(t.Changes), keptSampleRows)] {
		shown := activity.Change{Before: cells(change.Before), After: cells(change.After)}
		for i := range min(len(shown.Before), len(shown.After)) {
			shown.Before[i], shown.After[i] = fromDifference(shown.Before[i], shown.After[i])
		}
		for _, row := range [][]*string{shown.Before, shown.After} {
			for i := range row {
				row[i] = shorten(row[i])
			}
		}
		sample.Rows = append(sample.Rows, shown)
	}
	return sample
}
