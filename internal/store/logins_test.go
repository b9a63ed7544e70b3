package store_test

import (
	"testing"

	"writegate/internal/store"
	"writegate/internal/store/storetest"
)

func TestLoginsInMemory(t *testing.T) { storetest.Logins(t, store.LoginsInMemory()) }
