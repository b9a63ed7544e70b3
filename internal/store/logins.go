package store

import (
	"context"
	"errors"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Logins keeps the console's logins. An id is a digest, in hex, of a secret that only the browser has.
type Logins interface {
	// AddLogin stores a login under a new id. The store may forget it once it has expired.
	AddLogin(ctx context.Context, id string, login Login) error
	// Login gives a login, which may have expired, or ErrNoLogin.
	Login(ctx context.Context, id string) (Login, error)
	// EndLogin removes a login, if there is one.
	EndLogin(ctx context.Context, id string) error
}

// ErrNoLogin is the error for an id that no login has.
var ErrNoLogin = errors.New("no such login")

// Login says how a browser proved who its operator is. It holds no rights, which come from the config at
// each call, and nothing that could be used to log in.
type Login struct {
	// KeySHA256 is the digest of the key that the page sends with each call.
	KeySHA256 string    `json:"key_sha256"`
	Name      string    `json:"name"`
	Expires   time.Time `json:"expires"`
	// TokenSHA256 is set for a login by token, and the rest for one through an identity provider.
	TokenSHA256 string   `json:"token_sha256,omitempty"`
	Issuer      string   `json:"issuer,omitempty"`
	Subject     string   `json:"subject,omitempty"`
	Groups      []string `json:"groups,omitempty"`
}

const maxLoginsInMemory = 1024

type memoryLogins struct{ open *lru.Cache[string, Login] }

// LoginsInMemory keeps the most recently used logins until the process ends.
func LoginsInMemory() Logins {
	open, _ := lru.New[string, Login](maxLoginsInMemory) // fails only for a size below one
	return memoryLogins{open}
}

func (m memoryLogins) AddLogin(_ context.Context, id string, login Login) error {
	m.open.Add(id, login)
	return nil
}

func (m memoryLogins) Login(_ context.Context, id string) (Login, error) {
	login, ok := m.open.Get(id)
	if !ok {
		return Login{}, ErrNoLogin
	}
	return login, nil
}

func (m memoryLogins) EndLogin(_ context.Context, id string) error {
	m.open.Remove(id)
	return nil
}
