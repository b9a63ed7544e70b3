package catalog

import (
	"testing"

	"writegate/internal/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }
