package console

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"writegate/internal/config"
	"writegate/internal/operator/control"
	"writegate/internal/operator/roles"
	"writegate/internal/store"
)

const (
	loginLifetime = 12 * time.Hour
	maxLoginBytes = 4 << 10
	loginTimeout  = 10 * time.Second
	// maxCookies bounds the look-ups that one call can cause.
	maxCookies = 16

	// A login has two halves. Browsers send a cookie to every port of a host, so any local server
	// that an operator visits learns it. The key stays in the page's storage, which is one port's.
	cookieName = "writegate_login"
	keyHeader  = "X-Writegate-Key"
)

var (
	errLoggedOut  = &control.Error{Status: http.StatusUnauthorized, Message: "log in first"}
	errWrongToken = &control.Error{Status: http.StatusUnauthorized, Message: "that is not an operator's token"}
	errGuessing   = &control.Error{Status: http.StatusTooManyRequests, Message: "too many wrong tokens from this address; wait a few seconds"}
)

// logins lets operators in. A browser has one login at a time, which all its tabs share.
type logins struct {
	backend control.Backend
	open    store.Logins
	log     *slog.Logger
	guesses *throttle
}

// decodeLogin reads the body of a call that anyone can make, and answers if it is malformed.
func decodeLogin(w http.ResponseWriter, r *http.Request, shape string, into any) bool {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(loginTimeout)) // every real connection has deadlines
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxLoginBytes)).Decode(into)
	if err != nil {
		refuse(w, http.StatusBadRequest, "the body must be "+shape+", of at most 4 KiB")
	}
	return err == nil
}

func (l *logins) logIn(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Token string `json:"token"`
	}
	if !decodeLogin(w, r, `{"token": "..."}`, &body) {
		return
	}
	token := strings.TrimSpace(body.Token)
	operator, err := l.guess(r, func() (roles.Operator, bool) { return l.backend.Config().OperatorWith(token) })
	if err != nil {
		refuseWith(w, err)
		return
	}
	l.begin(w, r, operator.Name, store.Login{Name: operator.Name, TokenSHA256: config.HashToken(token)})
}

// guess checks a token, unless its sender has sent too many wrong ones.
func (l *logins) guess(r *http.Request, whose func() (roles.Operator, bool)) (operator roles.Operator, err error) {
	var known bool
	tried := l.guesses.try(hostname(r.RemoteAddr), func() bool {
		operator, known = whose()
		return known
	})
	switch {
	case !tried:
		return operator, errGuessing
	case !known:
		l.log.Warn("console login with a wrong token", "client", r.RemoteAddr)
		return operator, errWrongToken
	}
	return operator, nil
}

// byToken serves the control API to commands on other machines. Every call needs a token.
func (l *logins) byToken() http.Handler {
	api := control.HandlerFor(l.backend, func(r *http.Request) (roles.Operator, error) {
		if operator, ok := control.BearerOf(l.backend, r); ok {
			return operator, nil
		}
		return roles.Operator{}, control.ErrNoToken
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if r.Header.Get("Authorization") != "" {
			if _, err := l.guess(r, func() (roles.Operator, bool) { return control.BearerOf(l.backend, r) }); err != nil {
				refuseWith(w, err)
				return
			}
		}
		api.ServeHTTP(w, r)
	})
}

// begin gives the browser a login, in place of any that it has. A tab that still has the old key can do nothing more.
func (l *logins) begin(w http.ResponseWriter, r *http.Request, name string, login store.Login) {
	secret, key := rand.Text(), rand.Text()
	login.KeySHA256, login.Expires = config.HashToken(key), time.Now().Add(loginLifetime).UTC()
	err := l.end(r)
	if err == nil {
		err = l.open.AddLogin(r.Context(), config.HashToken(secret), login)
	}
	if err != nil {
		refuseWith(w, err)
		return
	}
	l.log.Info("console login", "operator", name, "client", r.RemoteAddr)
	http.SetCookie(w, loginCookie(r, secret, int(loginLifetime.Seconds())))
	reply(w, http.StatusOK, map[string]string{"name": name, "key": key})
}

// end ends the login that the browser has at this address.
func (l *logins) end(r *http.Request) error {
	cookie, err := r.Cookie(loginCookie(r, "", 0).Name)
	if errors.Is(err, http.ErrNoCookie) {
		return nil
	}
	return l.open.EndLogin(r.Context(), config.HashToken(cookie.Value))
}

func (l *logins) logOut(w http.ResponseWriter, r *http.Request) {
	if err := l.end(r); err != nil {
		refuseWith(w, err)
		return
	}
	http.SetCookie(w, loginCookie(r, "", -1))
	w.WriteHeader(http.StatusNoContent)
}

// operator says who is logged in. It tries each login cookie, since a host may have a console on several ports.
// Only digests are compared, so the time that it takes tells nothing.
func (l *logins) operator(r *http.Request) (roles.Operator, error) {
	key, tried := config.HashToken(r.Header.Get(keyHeader)), 0
	for _, cookie := range r.Cookies() {
		if !strings.HasPrefix(cookie.Name, cookieName) || tried == maxCookies {
			continue
		}
		tried++
		id := config.HashToken(cookie.Value)
		login, err := l.open.Login(r.Context(), id)
		if err != nil && !errors.Is(err, store.ErrNoLogin) {
			return roles.Operator{}, &control.Error{Status: http.StatusServiceUnavailable, Message: "the login cannot be checked: " + err.Error()}
		}
		if err != nil || login.KeySHA256 != key {
			continue
		}
		if operator, ok := operatorOf(l.backend.Config(), login); ok && time.Now().Before(login.Expires) {
			return operator, nil
		}
		_ = l.open.EndLogin(r.Context(), id) // it is refused whether or not it is removed
	}
	return roles.Operator{}, errLoggedOut
}

// operatorOf gives a login the rights that the config now gives it, if any.
func operatorOf(c *config.Config, login store.Login) (roles.Operator, bool) {
	if login.Issuer == "" {
		configured, ok := c.Operators[login.Name]
		return configured.To(login.Name), ok && configured.TokenSHA256 == login.TokenSHA256
	}
	operator, ok := c.SignedIn(login.Name, login.Groups)
	operator.Subject = login.Subject
	return operator, ok && login.Issuer == c.OIDC.Issuer
}

// loginCookie follows the request's origin, which the site has checked, and which is https also
// where a reverse proxy ends TLS.
func loginCookie(r *http.Request, value string, seconds int) *http.Cookie {
	cookie := &http.Cookie{Name: cookieName, Value: value, Path: "/", MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteStrictMode}
	if origin, err := url.Parse(r.Header.Get("Origin")); err == nil {
		cookie.Name += origin.Port()
		cookie.Secure = origin.Scheme == "https"
	}
	return cookie
}
