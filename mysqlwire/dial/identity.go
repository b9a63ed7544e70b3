package dial

import (
	"errors"
	"fmt"

	"github.com/go-mysql-org/go-mysql/client"
)

// ServerIdentity is an expression that tells servers apart, clones included: a UUID ends with the
// machine's own address. A restart need not change its value.
const ServerIdentity = "CONCAT_WS(' ', HEX(@@hostname), @@port, HEX(@@datadir), @@server_id, RIGHT(UUID(), 12))"

// RunningServer is an expression that is the same for two sessions only if they are on one running server.
// An address can lead to different servers: in turn after a cutover, or at once behind a balancer.
// It needs no privilege, and no setting of the session changes the text.
// The upper bits of UUID_SHORT() hold the time at which the server started.
const RunningServer = "CONCAT_WS(' ', " + ServerIdentity + ", UUID_SHORT() >> 24)"

// Identify names the running server that a session is on.
func Identify(conn *client.Conn) (string, error) {
	result, err := conn.Execute("SELECT " + RunningServer + " LIMIT 1")
	if err != nil {
		return "", fmt.Errorf("cannot identify the server: %w", err)
	}
	defer result.Close()
	if result.Resultset == nil || len(result.Values) != 1 || len(result.Values[0]) != 1 {
		return "", errors.New("cannot identify the server: it answered with no row")
	}
	return string(result.Values[0][0].AsString()), nil
}
