// Package deploy runs the shipped examples, accounts, alert rules and dashboard.
package deploy

import (
	"testing"

	"writegate/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
