package gate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/store"
)

// maxOwed bounds what waits for a store that is failing.
const maxOwed = 10_000

// errSkip is how a change says that it does not apply.
var errSkip = errors.New("the change does not apply")

// storeFailure is an error of the store itself, as against a change that it rightly turned down.
type storeFailure struct{ error }

func (f storeFailure) Unwrap() error { return f.error }

func failure(err error) bool {
	_, is := errors.AsType[storeFailure](err)
	return is
}

// recorder writes to the store, knows whether that is working, and keeps what must be written once it works again.
type recorder struct {
	store store.Store
	log   *slog.Logger
	ctx   context.Context

	// tending is held while the owed changes are being made.
	tending sync.Mutex

	mu sync.Mutex
	// cause is the first failure of an outage that the record does not mention yet.
	cause  error
	since  time.Time
	missed int
	owed   []func() error
}

// note takes the error of a call to the store.
func (r *recorder) note(err error) error {
	if err == nil || store.Declined(err) {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cause == nil {
		r.log.Error("requests cannot be recorded, so writes are refused", "error", err)
		r.cause, r.since = err, time.Now()
	}
	r.missed++
	return storeFailure{err}
}

func (r *recorder) trouble() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cause
}

func (r *recorder) put(request *approvals.Request, durability store.Durability) error {
	return r.note(r.store.Put(r.ctx, request, durability))
}

// update changes a stored request. An error from change is given back as it is, with the request as it stands.
func (r *recorder) update(id string, durability store.Durability, change func(*approvals.Request) error) (*approvals.Request, error) {
	var declined error
	request, err := store.Update(r.ctx, r.store, id, durability, func(request *approvals.Request) error {
		declined = change(request)
		return declined
	})
	if declined != nil {
		return request, declined
	}
	return request, r.note(err)
}

// eventually makes a change now, or else once the store works again. Changes that are owed keep their order.
func (r *recorder) eventually(change func() error) {
	r.mu.Lock()
	behind := len(r.owed) > 0
	r.mu.Unlock()
	if behind || failure(change()) {
		r.owe(change)
	}
}

func (r *recorder) owe(change func() error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.owed) < maxOwed {
		r.owed = append(r.owed, change)
	}
}

// amend is eventually for an update.
func (r *recorder) amend(id string, change func(*approvals.Request) error) {
	r.eventually(func() error {
		_, err := r.update(id, store.Logged, change)
		return err
	})
}

// tend makes the changes that are owed, and puts the gap on record. It is how an outage ends.
func (r *recorder) tend() {
	r.tending.Lock()
	defer r.tending.Unlock()
	r.mu.Lock()
	cause, since, missed, owed := r.cause, r.since, r.missed, len(r.owed)
	r.mu.Unlock()
	if cause == nil && owed == 0 || r.store.Check(r.ctx) != nil {
		return
	}
	if cause != nil {
		notice := &approvals.Request{Entry: activity.Entry{
			ID: activity.NewID(), Time: time.Now(), Action: true, Kind: classify.Admin, Tool: "log", Status: activity.Failed, Error: cause.Error(),
			Reason: fmt.Sprintf("records that could not be written since %s: %d", since.UTC().Format(time.RFC3339), missed),
		}}
		if r.store.Put(r.ctx, notice, store.Synced) != nil {
			return
		}
		r.log.Info("requests can be recorded again")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cause, r.missed = nil, 0
	for len(r.owed) > 0 {
		change := r.owed[0]
		r.mu.Unlock()
		err := change()
		r.mu.Lock()
		if failure(err) {
			return
		}
		r.owed = r.owed[1:]
	}
}
