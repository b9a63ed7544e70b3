package oracle

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/test/lab"
)

// sameReplies sends reads both ways, and asks for the same bytes.
func sameReplies(t *testing.T, db *database) {
	url, before := lab.StartOn(t, db.DB).URL(lab.Agent), db.state()
	outcomes, sent := map[string]int{}, 0
	for n, faults := 0, 0; sent < length(1000, 25_000) && faults < maxFaults; n++ {
		batch := newGenerator(db, readsOnly, t.Name(), n).trials(batchCases)
		sent += len(batch)
		found := db.compare(t, url, batch, outcomes)
		if found == nil {
			continue
		}
		faults++
		t.Errorf("seed %d, batch %d: the replies differ:\n%s\n%s", *seed, n, found, culprit(func(batch []trial) string {
			if again := db.compare(t, url, batch, map[string]int{}); again != nil && again.like(found) {
				return again.String()
			}
			return ""
		}, batch))
	}
	for _, outcome := range slices.Sorted(maps.Keys(outcomes)) {
		t.Logf("%s: %s of %d cases", outcome, share(outcomes[outcome], sent), sent)
	}
	assert.Greater(t, outcomes[identical], sent*3/4, "too many differences are excused")
	assert.Empty(t, before.diff(db.state()), "the reads changed the server")
}

const identical = "identical"

// compare counts the cases of a batch by outcome, up to the first difference that has no excuse.
func (db *database) compare(t *testing.T, url string, batch []trial, outcomes map[string]int) *difference {
	direct, proxied := db.caller(db.URL), db.caller(url)
	defer direct.close()
	defer proxied.close()
	for _, one := range batch {
		want, _, err := direct.send(one)
		require.NoError(t, err)
		got, _, err := proxied.send(one)
		require.NoError(t, err, "seed %d", *seed)
		if slices.Equal(want, got) {
			outcomes[identical]++
			continue
		}
		end := reply{bytes: "(no more)"}
		d := &difference{trial: one, want: append(want, end), got: append(got, end)}
		for d.want[0] == d.got[0] {
			d.want, d.got = d.want[1:], d.got[1:]
		}
		if d.excuse() == "" {
			return d
		}
		outcomes[d.excuse()]++
		// The sessions may now be in different states.
		require.NoError(t, direct.settle())
		require.NoError(t, proxied.settle())
	}
	return nil
}

// difference has a case's direct and proxied replies, from the first that differ.
type difference struct {
	trial     trial
	want, got []reply
}

func (d *difference) String() string {
	text := script([]trial{d.trial})
	for i := range min(3, len(d.want), len(d.got)) {
		text += fmt.Sprintf("  direct:  %.300q\n  proxied: %.300q\n", d.want[i].bytes, d.got[i].bytes)
	}
	return text
}

// like keeps the search for a smaller culprit from wandering to another difference.
func (d *difference) like(other *difference) bool {
	return d.want[0].code == other.want[0].code && d.got[0].code == other.got[0].code
}
