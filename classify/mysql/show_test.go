package mysql

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAGrantLosesOnlyItsCredentials(t *testing.T) {
	const start = "GRANT USAGE ON *.* TO `u`@`%`"
	for _, clause := range []string{"", " IDENTIFIED BY PASSWORD '*AB'", " IDENTIFIED VIA unix_socket OR ed25519 USING 'a'b' OR pam USING 'c'"} {
		for _, rest := range []string{"", " REQUIRE ISSUER 'x' WITH GRANT OPTION", " WITH MAX_USER_CONNECTIONS 9"} {
			assert.Equal(t, start+rest, string(WithoutCredentials([]byte(start+clause+rest))))
		}
	}
}
