// Package console drives the console in a real browser.
package console

import (
	"testing"

	"writegate/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
