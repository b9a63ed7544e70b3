package control

import (
	"context"
	"errors"
	"net/http"

	"writegate/internal/activity"
	"writegate/internal/operator/history"
	"writegate/internal/store"
)

// UndoOptions say how much an undo takes back. The zero value takes back one request, or nothing.
type UndoOptions struct {
	Transaction bool `json:"transaction,omitempty"`
	SkipChanged bool `json:"skip_changed,omitempty"`
}

func (a *api) undo(c call) (any, error) {
	var body UndoOptions
	if err := c.decode(smallBody, &body); err != nil {
		return nil, err
	}
	write, err := a.backend.History().Get(c.Context(), c.PathValue("id"))
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, history.ErrAmbiguous) {
		return nil, failure(http.StatusNotFound, "%q: %v", c.PathValue("id"), err)
	} else if err != nil {
		return nil, err
	}
	if write.Outcome == "" {
		return nil, failure(http.StatusConflict, "request %s cannot be undone: it is not a write that ran", write.ID)
	}
	return a.backend.Undo(c.Context(), write.Connection, activity.Undo{Of: write.ID, AskedBy: c.operator, Transaction: body.Transaction, SkipChanged: body.SkipChanged})
}

// Undo makes the card that takes back the write whose id starts with id.
func (c *Client) Undo(ctx context.Context, id string, options UndoOptions) (activity.Entry, error) {
	return ask[activity.Entry](ctx, c, http.MethodPost, "requests/"+segment(id)+"/undo", options)
}
