// Package stories tells users' stories against the real binary, real servers and real clients.
package stories

import (
	"testing"

	"writegate/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
