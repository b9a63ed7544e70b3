// Package inbox is an operator's terminal inbox: it shows held requests as they arrive, and one key
// decides on each.
package inbox

import (
	"context"
	"errors"
	"time"

	tea "charm.land/bubbletea/v2"

	"writegate/internal/operator/control"
	"writegate/internal/operator/render"
	"writegate/internal/operator/roles"
)

const reconnectPause = 500 * time.Millisecond

// Run shows the inbox until the operator quits or ctx ends. It outlives restarts of the proxy.
func Run(ctx context.Context, client *control.Client, operator roles.Operator, terminal render.Terminal) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Signals reach the command through ctx.
	program := tea.NewProgram(newModel(ctx, client, operator, terminal), tea.WithContext(ctx), tea.WithoutSignalHandler())
	go listen(ctx, client, program.Send)
	if _, err := program.Run(); err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// listen passes on the proxy's events, and reconnects whenever they stop.
func listen(ctx context.Context, client *control.Client, send func(tea.Msg)) {
	for {
		err := client.Watch(ctx, func(event control.Event) { send(event) })
		send(disconnected{err})
		select {
		case <-ctx.Done():
			return
		case <-time.After(reconnectPause):
		}
	}
}
