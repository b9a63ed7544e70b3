package console

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// Trusted Types with no policy make every way of parsing a string as HTML throw.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

var responseHeaders = map[string]string{
	"Content-Security-Policy":      contentPolicy,
	"Cache-Control":                "no-store",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "same-origin",
	"X-Content-Type-Options":       "nosniff",
	"X-Frame-Options":              "DENY",
}

// site knows the console's own names, and turns away requests that other sites make a browser send.
type site struct {
	listenHost string
	// public is console_url, or empty.
	public url.URL
}

func newSite(listen, publicURL string) *site {
	s := &site{listenHost: hostname(listen)}
	if public, err := url.Parse(publicURL); err == nil {
		s.public = *public
	}
	return s
}

func (s *site) protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range responseHeaders {
			w.Header().Set(name, value)
		}
		switch {
		case !s.ownHost(r):
			refuse(w, http.StatusMisdirectedRequest, "the console is not known by this name; set console_url in the config to the address that operators use")
		case r.Method != http.MethodGet && r.Method != http.MethodHead && !s.ownOrigin(r):
			refuse(w, http.StatusForbidden, "the request did not come from the console's own page; behind a reverse proxy, set console_url in the config")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// ownHost stops DNS rebinding. The port is left out, because tunnels and containers change it.
func (s *site) ownHost(r *http.Request) bool {
	host := hostname(r.Host)
	if address, err := netip.ParseAddr(host); err == nil && address.IsLoopback() {
		return true
	}
	// A listener on all addresses is reached at whichever one took the connection.
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr); ok && host == hostname(local.String()) {
		return true
	}
	return host != "" && (host == "localhost" || host == s.listenHost || host == hostname(s.public.Host))
}

// ownOrigin compares the port too: another local server, such as an agent's, is another origin.
func (s *site) ownOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	scheme := "http"
	if r.TLS != nil {
		scheme = "https"
	}
	return strings.EqualFold(origin, scheme+"://"+r.Host) || s.public.Host != "" && strings.EqualFold(origin, s.publicOrigin())
}

// page is the address of the page that sent a request, whose origin has been checked.
func (s *site) page(r *http.Request) string {
	origin := r.Header.Get("Origin")
	if strings.EqualFold(origin, s.publicOrigin()) {
		return s.public.String() + "/"
	}
	return origin + "/"
}

// publicOrigin spells console_url as a browser does, without a default port.
func (s *site) publicOrigin() string {
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[s.public.Scheme]
	return s.public.Scheme + "://" + strings.TrimSuffix(s.public.Host, defaultPort)
}

// hostname drops the port, if there is one.
func hostname(address string) string {
	return strings.ToLower((&url.URL{Host: address}).Hostname())
}
