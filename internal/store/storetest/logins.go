package storetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"writegate/internal/store"
)

// Logins holds an empty store.Logins to its contract.
func Logins(t *testing.T, logins store.Logins) {
	ctx, expires := t.Context(), time.Now().Add(time.Hour).UTC().Truncate(time.Second)
	ann := store.Login{KeySHA256: "k1", Name: "ann", Expires: expires, TokenSHA256: "t"}
	bob := store.Login{KeySHA256: "k2", Name: "bob@example.com", Expires: expires, Issuer: "i", Subject: "s", Groups: []string{"a", "b"}}
	require.NoError(t, logins.AddLogin(ctx, "01", ann))
	require.NoError(t, logins.AddLogin(ctx, "02", bob))
	found, err := logins.Login(ctx, "01")
	require.NoError(t, err)
	require.Equal(t, ann, found)

	require.NoError(t, logins.EndLogin(ctx, "01"))
	require.NoError(t, logins.EndLogin(ctx, "01"))
	_, err = logins.Login(ctx, "01")
	require.ErrorIs(t, err, store.ErrNoLogin)
	found, err = logins.Login(ctx, "02")
	require.NoError(t, err)
	require.Equal(t, bob, found)
}
