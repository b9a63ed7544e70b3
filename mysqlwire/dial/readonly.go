package dial

import "github.com/go-mysql-org/go-mysql/client"

// ReadOnly reports whether the server refuses writes from ordinary accounts, as a replica does.
func ReadOnly(conn *client.Conn) (bool, error) {
	// Some versions have names in place of 0 and 1.
	result, err := conn.Execute("SELECT CONCAT(@@global.read_only) NOT IN ('0', 'OFF') OR CONCAT(@@global.innodb_read_only) NOT IN ('0', 'OFF') LIMIT 1")
	if err != nil {
		return false, err
	}
	defer result.Close()
	readOnly, err := result.GetInt(0, 0)
	return readOnly != 0, err
}
