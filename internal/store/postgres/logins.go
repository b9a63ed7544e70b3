package postgres

import (
	"context"
	"encoding/json"

	"writegate/internal/store"
	"writegate/internal/store/tables"
)

// AddLogin implements store.Logins. It also clears out those that have expired.
func (s *Store) AddLogin(ctx context.Context, id string, login store.Login) error {
	body, err := json.Marshal(login)
	if err != nil {
		return failed(err)
	}
	return s.exec(ctx, "WITH expired AS (DELETE FROM logins WHERE expires < now()) INSERT INTO logins VALUES (?, ?, ?)", id, login.Expires, body)
}

// Login implements store.Logins.
func (s *Store) Login(ctx context.Context, id string) (login store.Login, _ error) {
	found, err := tables.Select(ctx, shared{s}, scanBytes, "SELECT body FROM logins WHERE id = ?", id)
	switch {
	case err != nil:
		return login, err
	case len(found) == 0:
		return login, store.ErrNoLogin
	}
	err = json.Unmarshal(found[0], &login)
	return login, failed(err)
}

// EndLogin implements store.Logins.
func (s *Store) EndLogin(ctx context.Context, id string) error {
	return s.exec(ctx, "DELETE FROM logins WHERE id = ?", id)
}
