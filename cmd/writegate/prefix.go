package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"writegate/internal/activity"
	"writegate/internal/operator/control"
)

// errNoMatch is wrapped by resolve's error when no id starts with the prefix.
var errNoMatch = errors.New("has an id that starts with")

// resolve finds the one item whose id is prefix or starts with it. what names such items.
func resolve[T any](what, prefix string, items []T, id func(T) string) (found T, err error) {
	var matches []string
	for _, item := range items {
		if id(item) == prefix {
			return item, nil
		}
		if strings.HasPrefix(id(item), prefix) {
			found, matches = item, append(matches, id(item))
		}
	}
	var none T
	switch len(matches) {
	case 1:
		return found, nil
	case 0:
		return none, fmt.Errorf("no %s %w %q", what, errNoMatch, prefix)
	default:
		const listed = 5
		if len(matches) > listed {
			matches = slices.Concat(matches[:listed], []string{"..."})
		}
		return none, fmt.Errorf("%q is ambiguous, since more than one %s starts with it: %s", prefix, what, strings.Join(matches, ", "))
	}
}

func entryID(entry activity.Entry) string { return entry.ID }

// findCard resolves a prefix among the pending cards. For one that has ended, the error
// says how it did.
func findCard(ctx context.Context, client *control.Client, prefix string) (activity.Entry, error) {
	cards, err := client.Pending(ctx)
	if err != nil {
		return activity.Entry{}, err
	}
	card, err := resolve("pending request", prefix, cards, entryID)
	if !errors.Is(err, errNoMatch) {
		return card, err
	}
	ended, lookupErr := client.Request(ctx, prefix)
	if lookupErr != nil {
		return card, fmt.Errorf("%w; 'writegate pending' lists them", err)
	}
	how := string(ended.Status)
	if ended.DecidedBy != "" {
		how += ", decided by " + ended.DecidedBy
	}
	return card, fmt.Errorf("request %s is not pending: its status is %s", ended.ID, how)
}
