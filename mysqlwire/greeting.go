package mysqlwire

import (
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/mysqlwire/codec"
)

const (
	// offered are the capabilities of every greeting. Compression and query attributes are left out,
	// since they change how packets are laid out.
	offered = mysql.CLIENT_LONG_PASSWORD | mysql.CLIENT_FOUND_ROWS | mysql.CLIENT_LONG_FLAG |
		mysql.CLIENT_CONNECT_WITH_DB | mysql.CLIENT_LOCAL_FILES | mysql.CLIENT_IGNORE_SPACE |
		mysql.CLIENT_PROTOCOL_41 | mysql.CLIENT_INTERACTIVE | mysql.CLIENT_TRANSACTIONS |
		mysql.CLIENT_SECURE_CONNECTION | mysql.CLIENT_MULTI_STATEMENTS | mysql.CLIENT_MULTI_RESULTS |
		mysql.CLIENT_PS_MULTI_RESULTS | mysql.CLIENT_PLUGIN_AUTH | mysql.CLIENT_CONNECT_ATTRS |
		mysql.CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA

	greetingStatus = mysql.SERVER_STATUS_AUTOCOMMIT | mysql.SERVER_STATUS_NO_BACKSLASH_ESCAPED
)

// plugin is the one that the server's own clients are sure to have.
func (s *server) plugin() string {
	if strings.HasPrefix(s.version, "5.") || s.isMariaDB() {
		return mysql.AUTH_NATIVE_PASSWORD
	}
	return mysql.AUTH_CACHING_SHA2_PASSWORD
}

func greetingPayload(s *server, id, capabilities uint32, nonce []byte) []byte {
	greeting := codec.Greeting{
		Version: s.version, Plugin: s.plugin(), ID: id, Capabilities: capabilities, Extensions: s.extensions,
		Collation: s.collation, Status: s.status, Nonce: nonce,
	}
	return greeting.Payload()
}
