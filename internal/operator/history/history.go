// Package history shows the store's requests and the recorded reads as one list.
package history

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"

	"writegate/internal/activity"
	"writegate/internal/audit"
	"writegate/internal/store"
)

// ErrAmbiguous is the error for a prefix that several ids have.
var ErrAmbiguous = errors.New("several requests' ids start that way; give more of the id")

// maxListed is how many entries all the queries of a process may list at once. Each takes about 100 bytes
// until its query ends. A query that would pass it waits, unless it is a short list.
const (
	maxListed = 1_000_000
	shortList = 10_000
)

var listing = semaphore.NewWeighted(maxListed)

// Reads is where reads are recorded: an audit.Trail, or a Stopped proxy's directory.
type Reads interface {
	OpenReads() (*audit.ReadFiles, error)
	FollowReads(ctx context.Context, filter activity.Filter) <-chan activity.Entry
}

// Stopped is the state directory of a proxy that is not running.
type Stopped string

// OpenReads implements Reads.
func (s Stopped) OpenReads() (*audit.ReadFiles, error) { return audit.OpenReads(string(s)) }

// FollowReads implements Reads. There are none to come.
func (Stopped) FollowReads(context.Context, activity.Filter) <-chan activity.Entry { return nil }

// History is what has happened, each entry in its latest state.
type History struct {
	Requests store.Requests
	Reads    Reads
}

// Query gives the newest entries that match, oldest first. It loads each as it is asked for. An error ends it.
func (h *History) Query(ctx context.Context, filter activity.Filter) iter.Seq2[activity.Entry, error] {
	return func(yield func(activity.Entry, error) bool) {
		if err := h.query(ctx, filter, func(e activity.Entry) bool { return yield(e, nil) }); err != nil {
			yield(activity.Entry{}, err)
		}
	}
}

func (h *History) query(ctx context.Context, filter activity.Filter, yield func(activity.Entry) bool) error {
	filter.Limit = cmp.Or(max(filter.Limit, 0), activity.DefaultLimit)
	if filter.Limit > shortList {
		weight := int64(min(filter.Limit, maxListed))
		if err := listing.Acquire(ctx, weight); err != nil {
			return err
		}
		defer listing.Release(weight)
	}
	requests, err := h.Requests.Find(ctx, filter)
	if err != nil {
		return err
	}
	if len(requests) == filter.Limit {
		filter.Since = requests[len(requests)-1].Time
	}
	files, err := h.Reads.OpenReads()
	if err != nil {
		return err
	}
	defer files.Close()
	reads, err := files.Find(filter)
	if err != nil {
		return err
	}

	// Both lists have the newest first, so the oldest of all is at the end of one of them.
	for excess := len(requests) + len(reads) - filter.Limit; len(requests)+len(reads) > 0; excess-- {
		var load func() (activity.Entry, error)
		if r, q := len(reads)-1, len(requests)-1; q < 0 || r >= 0 && reads[r].Time.Before(requests[q].Time) {
			load, reads = reads[r].Load, reads[:r]
		} else {
			id := requests[q].ID
			load, requests = func() (activity.Entry, error) { return h.request(ctx, id) }, requests[:q]
		}
		if excess > 0 {
			continue
		}
		entry, err := load()
		if errors.Is(err, audit.ErrDamaged) {
			continue
		}
		if err != nil || !yield(entry) {
			return err
		}
	}
	return nil
}

func (h *History) request(ctx context.Context, id string) (activity.Entry, error) {
	request, err := store.Get(ctx, h.Requests, id)
	if err != nil {
		return activity.Entry{}, err
	}
	return request.Entry, nil
}

// Get gives the one entry whose id is, or starts with, prefix. Its error may be store.ErrNotFound or ErrAmbiguous.
func (h *History) Get(ctx context.Context, prefix string) (activity.Entry, error) {
	prefix = strings.ToLower(prefix)
	ids, err := h.Requests.WithPrefix(ctx, prefix)
	if err != nil {
		return activity.Entry{}, err
	}
	if slices.Contains(ids, prefix) {
		return h.request(ctx, prefix)
	}
	files, err := h.Reads.OpenReads()
	if err != nil {
		return activity.Entry{}, err
	}
	defer files.Close()
	switch reads, err := files.WithPrefix(prefix); {
	case err != nil:
		return activity.Entry{}, err
	case len(ids)+len(reads) > 1:
		return activity.Entry{}, ErrAmbiguous
	case len(ids) == 1:
		return h.request(ctx, ids[0])
	case len(reads) == 1:
		return reads[0].Load()
	default:
		return activity.Entry{}, store.ErrNotFound
	}
}

// Follow gives each state that is logged from now on and matches, until ctx ends. The filter's Limit is
// ignored. The channel of a follower that falls far behind is closed while ctx is still live. To miss
// nothing, call Follow before Query.
func (h *History) Follow(ctx context.Context, filter activity.Filter) <-chan activity.Entry {
	ctx, stop := context.WithCancel(ctx)
	changes, reads := h.Requests.Watch(ctx), h.Reads.FollowReads(ctx, filter)
	entries := make(chan activity.Entry)
	go func() {
		defer close(entries)
		defer stop()
		for {
			var entry activity.Entry
			select {
			case read, open := <-reads:
				if !open {
					return
				}
				entry = read
			case change, open := <-changes:
				if !open {
					return
				}
				if change.Durability == store.Stored || !filter.Matches(&change.Head.Entry) {
					continue
				}
				request, err := h.Requests.Whole(ctx, change.Head)
				if err != nil {
					return
				}
				entry = request.Entry
			}
			select {
			case entries <- entry:
			case <-ctx.Done():
				return
			}
		}
	}()
	return entries
}

// Collect gathers the entries of a query whose limit is small.
func Collect(entries iter.Seq2[activity.Entry, error]) (all []activity.Entry, err error) {
	for entry, err := range entries {
		if err != nil {
			return nil, err
		}
		all = append(all, entry)
	}
	return all, nil
}
