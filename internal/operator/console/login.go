package console

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	loginLifetime = 12 * time.Hour
	maxLogins     = 1024
	maxLoginBytes = 4 << 10
	loginTimeout  = 10 * time.Second

	// A login has two halves. Browsers send a cookie to every port of a host, so any local server
	// that an operator visits learns it. The key stays in the page's storage, which is one port's.
	cookieName = "writegate_login"
	keyHeader  = "X-Writegate-Key"
)

// login keeps the token, in memory only, to notice a reload that removes it.
type login struct {
	operator string
	token    string
	expires  time.Time
}

// loginID is a digest of both halves, so that looking one up leaks nothing by its timing.
type loginID [sha256.Size]byte

func newLoginID(cookie, key string) loginID { return sha256.Sum256([]byte(cookie + "\x00" + key)) }

type logins struct {
	whose   func(token string) (operator string, ok bool)
	log     *slog.Logger
	open    *lru.Cache[loginID, login]
	guesses *throttle
}

func newLogins(whose func(string) (string, bool), log *slog.Logger) *logins {
	open, _ := lru.New[loginID, login](maxLogins) // fails only for a size below one
	return &logins{whose: whose, log: log, open: open, guesses: newThrottle()}
}

func (l *logins) logIn(w http.ResponseWriter, r *http.Request) {
	var body struct {
		Token string `json:"token"`
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(loginTimeout)) // every real connection has deadlines
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxLoginBytes)).Decode(&body); err != nil {
		refuse(w, http.StatusBadRequest, `the body must be {"token": "..."}, of at most 4 KiB`)
		return
	}
	token := strings.TrimSpace(body.Token)
	var operator string
	var known bool
	tried := l.guesses.try(hostname(r.RemoteAddr), func() bool {
		operator, known = l.whose(token)
		return known
	})
	switch {
	case !tried:
		w.Header().Set("Retry-After", "2")
		refuse(w, http.StatusTooManyRequests, "too many wrong tokens from this address; wait a few seconds")
	case !known:
		l.log.Warn("console login with a wrong token", "client", r.RemoteAddr)
		refuse(w, http.StatusUnauthorized, "that is not an operator's token")
	default:
		l.log.Info("console login", "operator", operator, "client", r.RemoteAddr)
		secret, key := rand.Text(), rand.Text()
		l.open.Add(newLoginID(secret, key), login{operator: operator, token: token, expires: time.Now().Add(loginLifetime)})
		http.SetCookie(w, loginCookie(r, secret, int(loginLifetime.Seconds())))
		reply(w, http.StatusOK, map[string]string{"name": operator, "key": key})
	}
}

func (l *logins) logOut(w http.ResponseWriter, r *http.Request) {
	for _, id := range claimedLogins(r) {
		l.open.Remove(id)
	}
	http.SetCookie(w, loginCookie(r, "", -1))
	w.WriteHeader(http.StatusNoContent)
}

// operator says who is logged in. It is asked on every call, and again while a stream is open.
func (l *logins) operator(r *http.Request) (string, bool) {
	for _, id := range claimedLogins(r) {
		found, ok := l.open.Get(id)
		if !ok {
			continue
		}
		if name, ok := l.whose(found.token); ok && name == found.operator && time.Now().Before(found.expires) {
			return name, true
		}
		l.open.Remove(id)
	}
	return "", false
}

// claimedLogins pairs the key with each login cookie: a host may have a console on several ports.
func claimedLogins(r *http.Request) []loginID {
	var ids []loginID
	for _, cookie := range r.Cookies() {
		if strings.HasPrefix(cookie.Name, cookieName) {
			ids = append(ids, newLoginID(cookie.Value, r.Header.Get(keyHeader)))
		}
	}
	return ids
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
