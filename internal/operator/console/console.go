// Package console serves the operators' web page. The page is a client of the control API, which
// this package mounts behind a login and the checks that a browser makes necessary.
package console

import (
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"net/http"

	"writegate/internal/operator/control"
	"writegate/internal/store"
)

//go:embed web
var embedded embed.FS

// Options says where the console is reached.
type Options struct {
	// Listen is the address that the console listens on.
	Listen string
	// URL is the address that operators use, if a name or a reverse proxy stands in front.
	URL string
	// Logins is where logins are kept. If it is nil, they are kept in memory.
	Logins store.Logins
	Log    *slog.Logger
}

// Handler serves the page at / and the control API under /api for the page and under /v1 for callers with a token.
func Handler(backend control.Backend, options Options) http.Handler {
	logins := &logins{backend: backend, open: options.Logins, log: options.Log, guesses: newThrottle()}
	if logins.open == nil {
		logins.open = store.LoginsInMemory()
	}
	site := newSite(options.Listen, options.URL)
	signIn := &signIn{logins: logins, site: site}
	page, _ := fs.Sub(embedded, "web") // fails only for a malformed name
	files := http.FileServerFS(page)

	mux := http.NewServeMux()
	mux.Handle("GET /{$}", files)
	mux.Handle("GET /{file}", files)
	mux.HandleFunc("POST /api/login", logins.logIn)
	mux.HandleFunc("GET /api/oidc", signIn.offered)
	mux.HandleFunc("POST /api/oidc/start", signIn.start)
	mux.HandleFunc("POST /api/oidc/finish", signIn.finish)
	mux.HandleFunc("POST /api/logout", logins.logOut)
	mux.Handle("POST /api/spans", readTexts(logins, spans))
	mux.Handle("POST /api/verbs", readTexts(logins, verb))
	mux.Handle("/api/v1/", http.StripPrefix("/api", control.HandlerFor(backend, logins.operator)))

	// A browser sends no token by itself, so the routes that take one need none of the page's protection.
	whole := http.NewServeMux()
	whole.Handle("/", site.protect(mux))
	whole.Handle("/v1/", logins.byToken())
	return whole
}

func reply(w http.ResponseWriter, status int, body map[string]string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only when the browser has gone
}

// refuseWith takes an error that is not the API's for a failure of the store or the identity provider.
func refuseWith(w http.ResponseWriter, err error) {
	status := http.StatusServiceUnavailable
	if refusal, ok := errors.AsType[*control.Error](err); ok {
		status = refusal.Status
	}
	if status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "2")
	}
	refuse(w, status, err.Error())
}

// refuse answers in the control API's shape for errors.
func refuse(w http.ResponseWriter, status int, message string) {
	reply(w, status, map[string]string{"error": message})
}
