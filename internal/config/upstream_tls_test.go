package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPublicRootsNeedTheHostName(t *testing.T) {
	for _, scheme := range []string{"postgres", "mysql"} {
		for _, query := range []string{"sslmode=verify-ca", "sslmode=verify-ca&sslrootcert=system", "sslmode=require&sslrootcert=system"} {
			_, err := ParseUpstream(scheme + "://u@db.example.com/d?" + query)
			assert.ErrorContains(t, err, "sslmode=verify-full", query)
		}
		_, err := ParseUpstream(scheme + "://u@db.example.com/d?sslrootcert=system")
		assert.NoError(t, err)
	}
}
