package config

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"strings"
)

// NewSecret makes a password or a token of at least 128 random bits. It needs no quoting in a URL,
// a shell or YAML.
func NewSecret() string { return strings.ToLower(rand.Text()) }

// HashToken gives a token's token_sha256.
func HashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// Operator finds whose token this is, in a time that does not depend on how much of it is right.
func (c *Config) Operator(token string) (name string, ok bool) {
	hash := []byte(HashToken(token))
	for candidate, operator := range c.Operators {
		if subtle.ConstantTimeCompare(hash, []byte(operator.TokenSHA256)) == 1 {
			name, ok = candidate, true
		}
	}
	return name, ok
}
