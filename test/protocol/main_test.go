// Package protocol checks each wire protocol message by message, often against a direct connection.
package protocol

import (
	"testing"

	"writegate/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
