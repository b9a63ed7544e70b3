package catalog

import (
	"context"
	"reflect"

	"writegate/classify"
)

// readAttempts is how many sessions a load may use up. A session can die, and a read can fail because
// someone drops or locks an object meanwhile. A login that fails is not tried again.
const readAttempts = 3

// source reads one dialect's catalog. Its methods are called one at a time.
type source[Catalog any] interface {
	// catalog gives a copy that nobody changes afterwards, with its lists in a fixed order.
	catalog(ctx context.Context) (*Catalog, error)
	close()
}

// loader makes classifiers from a source.
type loader interface {
	// load gives nil if the catalog is as it was at the last load.
	load(ctx context.Context) (classify.Classifier, error)
	close()
}

type sourceLoader[Catalog any] struct {
	source[Catalog]
	build func(*Catalog) classify.Classifier
	last  *Catalog
}

func newLoader[Catalog any](from source[Catalog], build func(*Catalog) classify.Classifier) loader {
	return &sourceLoader[Catalog]{source: from, build: build}
}

func (l *sourceLoader[Catalog]) load(ctx context.Context) (classify.Classifier, error) {
	fresh, err := l.catalog(ctx)
	if err != nil {
		return nil, err
	}
	before := l.last
	if l.last = fresh; reflect.DeepEqual(before, fresh) {
		return nil, nil
	}
	return l.build(fresh), nil
}
