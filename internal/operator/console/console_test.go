package console

import (
	"context"
	"encoding/json"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/config"
	"writegate/internal/operator/control"
)

const (
	home  = "http://127.0.0.1:7878"
	token = "the-token"
)

// operators is a backend that knows only whose token is whose.
type operators struct {
	control.Backend
	byToken map[string]string
}

func (o *operators) Config() *config.Config {
	c := config.Default()
	for token, name := range o.byToken {
		c.Operators[name] = config.Operator{TokenSHA256: config.HashToken(token)}
	}
	return c
}

// visitor is a browser at one origin.
type visitor struct {
	handler http.Handler
	backend *operators
	origin  string
	address string
	cookie  *http.Cookie
	key     string
}

func visit(origin string, options Options) *visitor {
	options.Log = slog.New(slog.DiscardHandler)
	backend := &operators{byToken: map[string]string{token: "ops"}}
	return &visitor{handler: Handler(backend, options), backend: backend, origin: origin, address: "192.0.2.1:4000"}
}

func (v *visitor) request(method, path, body string) *http.Request {
	r := httptest.NewRequest(method, v.origin+path, strings.NewReader(body))
	r.RemoteAddr = v.address
	r.Header.Set("Origin", v.origin)
	r.Header.Set(keyHeader, v.key)
	if v.cookie != nil {
		r.AddCookie(v.cookie)
	}
	return r
}

func (v *visitor) send(r *http.Request) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	v.handler.ServeHTTP(response, r)
	return response
}

func (v *visitor) logIn(t *testing.T, token string) int {
	t.Helper()
	response := v.send(v.request(http.MethodPost, "/api/login", `{"token": "`+token+`"}`))
	if response.Code == http.StatusOK {
		var answer struct{ Key string }
		require.NoError(t, json.Unmarshal(response.Body.Bytes(), &answer))
		cookie, err := http.ParseSetCookie(response.Header().Get("Set-Cookie"))
		require.NoError(t, err)
		v.cookie, v.key = cookie, answer.Key
	}
	return response.Code
}

func (v *visitor) loggedIn() bool {
	return v.send(v.request(http.MethodGet, "/api/v1/operator", "")).Code == http.StatusOK
}

func TestEveryCallNeedsALogin(t *testing.T) {
	v := visit(home, Options{})
	for _, route := range []string{
		"GET /pending", "GET /connections", "GET /sessions", "GET /activity", "GET /events", "GET /requests/1",
		"POST /lock", "POST /requests/1/reject", "POST /requests/1/approve", "POST /connections/shop/unlock", "DELETE /sessions/1",
	} {
		method, path, _ := strings.Cut(route, " ")
		r := v.request(method, "/api/v1"+path, "")
		r.Header.Set("Authorization", "Bearer "+token)
		assert.Equal(t, http.StatusUnauthorized, v.send(r).Code, route)
	}
}

func TestTheCookieIsPrivateAndSecureUnderTLS(t *testing.T) {
	for origin, secure := range map[string]bool{home: false, "https://localhost:7878": true} {
		v := visit(origin, Options{})
		require.Equal(t, http.StatusOK, v.logIn(t, " "+token+`\r\n`))
		assert.True(t, v.loggedIn())
		assert.True(t, v.cookie.HttpOnly)
		assert.Equal(t, http.SameSiteStrictMode, v.cookie.SameSite)
		assert.Equal(t, secure, v.cookie.Secure)
		assert.NotContains(t, v.cookie.Value+v.key, token)
	}
}

func TestHalfALoginIsNone(t *testing.T) {
	v := visit(home, Options{})
	v.logIn(t, token)
	cookieOnly, keyOnly := *v, *v
	cookieOnly.key, keyOnly.cookie = "", nil
	assert.False(t, cookieOnly.loggedIn())
	assert.False(t, keyOnly.loggedIn())
	assert.True(t, v.loggedIn())
}

func TestALoginEnds(t *testing.T) {
	for name, end := range map[string]func(*visitor){
		"at logout":         func(v *visitor) { v.send(v.request(http.MethodPost, "/api/logout", "")) },
		"with time":         func(*visitor) { time.Sleep(loginLifetime) },
		"with its token":    func(v *visitor) { v.backend.byToken = map[string]string{"another": "ops"} },
		"with its operator": func(v *visitor) { v.backend.byToken[token] = "another" },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				v := visit(home, Options{})
				v.logIn(t, token)
				require.True(t, v.loggedIn())
				end(v)
				assert.False(t, v.loggedIn())
				v.backend.byToken[token] = "ops"
				assert.False(t, v.loggedIn(), "an ended login does not come back")
			})
		})
	}
}

func TestGuessingIsSlowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := visit(home, Options{})
		for range 2 * freeGuesses {
			require.Equal(t, http.StatusOK, v.logIn(t, token))
		}
		for range freeGuesses {
			require.Equal(t, http.StatusUnauthorized, v.logIn(t, "wrong"))
		}
		assert.Equal(t, http.StatusTooManyRequests, v.logIn(t, token))
		assert.True(t, v.loggedIn(), "an open login goes on")

		other := *v
		other.address = "192.0.2.2:4000"
		assert.Equal(t, http.StatusOK, other.logIn(t, token))
		time.Sleep(guessInterval)
		assert.Equal(t, http.StatusOK, v.logIn(t, token))
	})
}

func TestAMalformedLoginIsNamed(t *testing.T) {
	v := visit(home, Options{})
	assert.Equal(t, http.StatusBadRequest, v.logIn(t, `"`))
	assert.Equal(t, http.StatusBadRequest, v.logIn(t, strings.Repeat("x", maxLoginBytes)))
}

func TestOnlyTheConsolesOwnNamesAreServed(t *testing.T) {
	v := visit(home, Options{Listen: "gate.internal:7878", URL: "https://Gate.example.com"})
	local := &net.TCPAddr{IP: net.ParseIP("192.0.2.7"), Port: 7878}
	for host, own := range map[string]bool{
		"127.0.0.1:7878": true, "localhost:9000": true, "[::1]:7878": true, "gate.internal:7878": true,
		"gate.example.com": true, "192.0.2.7:7878": true,
		"": false, "other.example.com:7878": false, "localhost.example.com": false, "127.0.0.1.example.com": false, "192.0.2.8:7878": false,
	} {
		r := v.request(http.MethodGet, "/", "")
		r.Host = host
		r = r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, local))
		assert.Equal(t, own, v.send(r).Code == http.StatusOK, host)
	}
}

func TestAChangeNeedsTheConsolesOwnOrigin(t *testing.T) {
	v := visit(home, Options{URL: "https://gate.example.com:443/"})
	v.logIn(t, token)
	for _, origin := range []string{"", "null", "http://127.0.0.1:3000", "https://127.0.0.1:7878", "http://gate.example.com", "https://example.com"} {
		for _, route := range []string{"POST /api/login", "POST /api/logout", "POST /api/v1/lock", "DELETE /api/v1/sessions/1"} {
			method, path, _ := strings.Cut(route, " ")
			r := v.request(method, path, "")
			r.Header.Set("Origin", origin)
			assert.Equal(t, http.StatusForbidden, v.send(r).Code, "%s from %q", route, origin)
		}
	}

	proxied := v.request(http.MethodPost, "/api/login", `{"token": "`+token+`"}`)
	proxied.Header.Set("Origin", "https://gate.example.com")
	assert.Contains(t, v.send(proxied).Header().Get("Set-Cookie"), "; Secure")
}

func TestEveryFileIsServedUnderTheStrictHeaders(t *testing.T) {
	v := visit(home, Options{})
	files, err := fs.ReadDir(embedded, "web")
	require.NoError(t, err)
	for _, file := range files {
		response := v.send(v.request(http.MethodGet, "/"+strings.TrimSuffix(file.Name(), "index.html"), ""))
		require.Equal(t, http.StatusOK, response.Code, file.Name())
		policy := response.Header().Get("Content-Security-Policy")
		assert.Contains(t, policy, "default-src 'none'")
		assert.Contains(t, policy, "frame-ancestors 'none'")
		assert.NotContains(t, policy, "unsafe")
		assert.Equal(t, "no-store", response.Header().Get("Cache-Control"))
	}
}
