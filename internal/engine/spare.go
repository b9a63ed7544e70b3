package engine

import "context"

// Spare is a database session that was opened ahead of its client, and that no client has used.
type Spare interface{ Discard() }

// Spares keeps a Spare for an agent that connects again and again. A key stands for all that a client
// asked for at login.
type Spares interface {
	// TakeSpare gives the agent's spare, if it has one for the key, and says whether to keep another.
	TakeSpare(ctx context.Context, key string) (spare Spare, another bool)
	// KeepSpare calls open in the background, if there is room for one more session. open gives nil if it fails.
	KeepSpare(key string, open func(context.Context) Spare)
}
