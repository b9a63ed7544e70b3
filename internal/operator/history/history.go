// Package history shows the store's requests and the recorded reads as one list.
package history

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"writegate/approvals"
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
	Rows     store.Rows
	Reads    Reads
}

// Page is the newest entries that match a filter.
type Page struct {
	// Entries gives them oldest first, and loads each as it is asked for. An error ends it.
	Entries iter.Seq2[activity.Entry, error]
	// Next is the Before of the next page, or zero if no older entry matches. It is set once Entries has begun.
	Next activity.Ref
}

// Page searches when its entries are asked for.
func (h *History) Page(ctx context.Context, filter activity.Filter) *Page {
	page := &Page{}
	page.Entries = func(yield func(activity.Entry, error) bool) {
		if err := h.query(ctx, filter, page, func(e activity.Entry) bool { return yield(e, nil) }); err != nil {
			yield(activity.Entry{}, err)
		}
	}
	return page
}

// Query gives the entries of one page.
func (h *History) Query(ctx context.Context, filter activity.Filter) iter.Seq2[activity.Entry, error] {
	return h.Page(ctx, filter).Entries
}

func (h *History) query(ctx context.Context, filter activity.Filter, page *Page, yield func(activity.Entry) bool) error {
	if err := filter.Check(); err != nil {
		return err
	}
	filter.Limit = cmp.Or(max(filter.Limit, 0), activity.DefaultLimit)
	if filter.Limit > shortList {
		weight := int64(min(filter.Limit, maxListed))
		if err := listing.Acquire(ctx, weight); err != nil {
			return err
		}
		defer listing.Release(weight)
	}
	limit := filter.Limit
	filter.Limit++ // one more shows whether the list is cut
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

	cut := false
	// Both lists have the newest first, so the oldest of all is at the end of one of them.
	for excess := len(requests) + len(reads) - limit; len(requests)+len(reads) > 0; excess-- {
		var at activity.Ref
		var load func() (activity.Entry, error)
		if r, q := len(reads)-1, len(requests)-1; q < 0 || r >= 0 && reads[r].Compare(requests[q]) < 0 {
			at, load, reads = reads[r].Ref, reads[r].Load, reads[:r]
		} else {
			at, requests = requests[q], requests[:q]
			load = func() (activity.Entry, error) { return h.request(ctx, at.ID) }
		}
		if excess > 0 {
			cut = true
			continue
		}
		if cut {
			page.Next, cut = at, false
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
				if change.Durability == store.Stored {
					continue
				}
				request, err := h.matching(ctx, change.Head, filter)
				if err != nil {
					return
				}
				if request == nil {
					continue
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

// matching gives a request with its text, or nil if the filter does not choose it.
func (h *History) matching(ctx context.Context, head *approvals.Request, filter activity.Filter) (*approvals.Request, error) {
	byHead := filter
	byHead.Table, byHead.Text = "", ""
	if !byHead.Matches(&head.Entry) {
		return nil, nil
	}
	if filter.Table != "" {
		// Only the store knows all the tables and keys that a request changed.
		at := head.Time.Truncate(time.Microsecond)
		found, err := h.Requests.Find(ctx, activity.Filter{
			Table: filter.Table, Key: filter.Key, Since: at, Until: at.Add(time.Microsecond), Limit: shortList,
		})
		if err != nil || !slices.ContainsFunc(found, func(ref activity.Ref) bool { return ref.ID == head.ID }) {
			return nil, err
		}
	}
	request, err := h.Requests.Whole(ctx, head)
	if err != nil || !request.HasText(filter.Text) {
		return nil, err
	}
	return request, nil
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
