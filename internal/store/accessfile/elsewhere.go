package accessfile

import (
	"context"
	"time"

	"writegate/locks"
)

// A store that has no file keeps the same document, as text.

// Parse gives what each connection of a document allows. At applies the deadlines.
func Parse(text []byte) (map[string]locks.Access, error) {
	d, err := parseDocument(text)
	if err != nil {
		return nil, err
	}
	return d.access(), nil
}

func (d *document) access() map[string]locks.Access {
	all := make(map[string]locks.Access, len(d.Connections))
	for name, c := range d.Connections {
		all[name] = c.access()
	}
	return all
}

// At gives an access as it stands at a time.
func At(a locks.Access, now time.Time) locks.Access {
	if a.Until != nil && !now.Before(*a.Until) {
		a.Locked, a.Expired, a.Until = true, true, nil
	}
	return a
}

// Locked gives a document with one connection locked.
func Locked(text []byte, name string) ([]byte, error) {
	return edited(text, name, func(c *connection) error {
		c.lock()
		return nil
	})
}

// Merged gives a document with the connections of another that it lacks, locked. It adds the other's rules to the rest.
func Merged(text, other []byte) ([]byte, error) {
	d, err := parseDocument(text)
	if err != nil {
		return nil, err
	}
	from, err := parseDocument(other)
	if err != nil {
		return nil, err
	}
	for name, c := range from.Connections {
		if d.Connections[name] == nil {
			c.lock()
			d.Connections[name] = c
		} else if err := addingRules(c.access().Rules)(d.Connections[name]); err != nil {
			return nil, err
		}
	}
	return d.encode()
}

func edited(text []byte, name string, change edit) ([]byte, error) {
	d, err := parseDocument(text)
	if err == nil {
		err = change(d.connection(name))
	}
	if err != nil {
		return nil, err
	}
	return d.encode()
}

// Rewrite replaces a stored document by what change makes of it. It may call change more than once.
type Rewrite func(ctx context.Context, connection string, change func(document []byte) ([]byte, error)) error

// Edits gives a store the methods of store.Access that only change the document.
type Edits struct{ rewrite Rewrite }

// EditsOf gives the edits of the document that rewrite changes.
func EditsOf(rewrite Rewrite) Edits { return Edits{rewrite} }

func (e Edits) change(ctx context.Context, name string, change edit) error {
	return e.rewrite(ctx, name, func(text []byte) ([]byte, error) { return edited(text, name, change) })
}

// Unlock implements store.Access.
func (e Edits) Unlock(ctx context.Context, name string, mode locks.Mode, until time.Time) error {
	return e.change(ctx, name, unlocking(mode, until))
}

// UnlockAgent implements store.Access.
func (e Edits) UnlockAgent(ctx context.Context, name string, l locks.Lifting) error {
	return e.change(ctx, name, unlockingAgent(l))
}

// LockAgent implements store.Access, but for a change that cannot be saved.
func (e Edits) LockAgent(ctx context.Context, name, agent string) error {
	return e.change(ctx, name, lockingAgent(agent))
}

// SetMode implements store.Access.
func (e Edits) SetMode(ctx context.Context, name string, mode locks.Mode) error {
	return e.change(ctx, name, settingMode(mode))
}

// AddRules implements store.Access.
func (e Edits) AddRules(ctx context.Context, name string, rules ...locks.Rule) error {
	return e.change(ctx, name, addingRules(rules))
}

// RemoveRule implements store.Access.
func (e Edits) RemoveRule(ctx context.Context, name, id string) (removed locks.Rule, err error) {
	err = e.change(ctx, name, removingRule(id, &removed))
	return removed, err
}
