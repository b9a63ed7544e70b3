package config

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARefusedPasswordBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := Upstream{Password: "stale", Logins: NewLogins(func() {})}
		var tries atomic.Int32
		attempt := func(_ context.Context, u Upstream) error {
			tries.Add(1)
			time.Sleep(time.Millisecond)
			if u.Password == "stale" {
				return &RefusedError{errors.New("wrong password")}
			}
			return nil
		}
		for range 60 {
			var crowd sync.WaitGroup
			for range 20 {
				crowd.Go(func() { assert.ErrorContains(t, u.LogIn(t.Context(), attempt), "wrong password") })
			}
			crowd.Wait()
			time.Sleep(time.Second)
		}
		assert.EqualValues(t, 4, tries.Load())
		u.Password = "fresh"
		require.NoError(t, u.LogIn(t.Context(), attempt))
	})
}

func TestProvidersURLs(t *testing.T) {
	for url, want := range map[string]string{
		"mysql://u:p@h/d?ssl-mode=REQUIRED&charset=utf8mb4":                      "h:3306 require",
		"mysql+pymysql://u:p@localhost/d?sslaccept=strict":                       "localhost:3306 verify-full",
		`mysql://u:p@localhost/d?ssl={"rejectUnauthorized":true}`:                "localhost:3306 verify-full",
		"mysql://u:p@h/d?verifyServerCertificate=false":                          "h:3306 verify-full",
		"postgres://u:p@h/d?sslmode=disable&ssl=true":                            "h:5432 verify-full",
		"postgres://u:p@h:6543/d?pgbouncer=true&schema=app&keepalives=1":         "h:6543 verify-full",
		"postgresql+psycopg://u:p@h/d?options=-csearch_path%3Da&sslmode=require": "h:5432 require",
		"postgres://u:p@a:1,[::1]:2,c/d?target_session_attrs=read-write":         "a:1,[::1]:2,c:5432 verify-full",
		"postgres://u:p@/d?host=a:1&host=b:2":                                    "a:1,b:2 verify-full",
		"postgres://u:p@%2Frun%2Fpg/d":                                           "/run/pg/.s.PGSQL.5432 disable",
		"jdbc:postgresql://h/d?user=u&password=p&sslmode=require":                "h:5432 require",
	} {
		u, err := ParseUpstream(url)
		require.NoError(t, err, url)
		assert.Equal(t, want+" u p d", u.Address()+" "+u.SSLMode()+" "+u.User+" "+u.Password+" "+u.Database, url)
	}
}
