package classify_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"writegate/classify"
	"writegate/classify/postgres"
)

func TestStartupMemorySettings(t *testing.T) {
	for value, want := range map[string]classify.Kind{
		"256MB": classify.Read, " 8 MB ": classify.Read, "262144": classify.Read, "0.25GB": classify.Read,
		"262145": classify.Admin, "257MB": classify.Admin, "1e7": classify.Admin, "0x7fffffB": classify.Admin,
		"1TB": classify.Admin, "nan": classify.Admin,
	} {
		kind, _, _ := postgres.CheckSetting("Work_Mem", value, classify.Vouched{})
		assert.Equal(t, want, kind, value)
	}
}
