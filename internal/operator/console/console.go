// Package console serves the operators' web page. The page is a client of the control API, which
// this package mounts behind a login and the checks that a browser makes necessary.
package console

import (
	"embed"
	"encoding/json"
	"io/fs"
	"log/slog"
	"net/http"

	"writegate/internal/operator/control"
)

//go:embed web
var embedded embed.FS

// Options says where the console is reached.
type Options struct {
	// Listen is the address that the console listens on.
	Listen string
	// URL is the address that operators use, if a name or a reverse proxy stands in front.
	URL string
	Log *slog.Logger
}

// Handler serves the page at / and the control API under /api.
func Handler(backend control.Backend, options Options) http.Handler {
	logins := newLogins(backend.Operator, options.Log)
	page, _ := fs.Sub(embedded, "web") // fails only for a malformed name
	files := http.FileServerFS(page)

	mux := http.NewServeMux()
	mux.Handle("GET /{$}", files)
	mux.Handle("GET /{file}", files)
	mux.HandleFunc("POST /api/login", logins.logIn)
	mux.HandleFunc("POST /api/logout", logins.logOut)
	mux.Handle("POST /api/spans", readTexts(logins, spans))
	mux.Handle("POST /api/verbs", readTexts(logins, verb))
	mux.Handle("/api/v1/", http.StripPrefix("/api", control.LoggedInHandler(backend, logins.operator)))
	return newSite(options.Listen, options.URL).protect(mux)
}

func reply(w http.ResponseWriter, status int, body map[string]string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only when the browser has gone
}

// refuse answers in the control API's shape for errors.
func refuse(w http.ResponseWriter, status int, message string) {
	reply(w, status, map[string]string{"error": message})
}
