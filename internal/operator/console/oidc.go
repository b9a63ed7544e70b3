package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"writegate/internal/config"
	"writegate/internal/operator/control"
	"writegate/internal/store"
)

var errNoProvider = &control.Error{Status: http.StatusNotFound, Message: "the config has no oidc section"}

// signIn logs operators in through an identity provider, by the authorization code flow with PKCE.
//
// The tab that starts a sign-in keeps its verifier, and sends it back with the provider's code. So the proxy
// keeps nothing in between, any proxy can finish what another began, and a code is of no use in another tab.
type signIn struct {
	logins *logins
	site   *site

	mu       sync.Mutex
	issuer   string
	provider *oidc.Provider
}

// derived gives the state or the nonce that goes with a verifier.
func derived(purpose, verifier string) string { return config.HashToken(purpose + " " + verifier) }

// discover reads the provider's description once for each issuer.
func (s *signIn) discover(ctx context.Context, issuer string) (*oidc.Provider, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.issuer != issuer {
		provider, err := oidc.NewProvider(oidc.ClientContext(ctx, &http.Client{Timeout: loginTimeout}), issuer)
		if err != nil {
			s.logins.log.Error("the identity provider cannot be used", "issuer", issuer, "error", err)
			return nil, errors.New("the identity provider cannot be used; the proxy's log says why")
		}
		s.issuer, s.provider = issuer, provider
	}
	return s.provider, nil
}

func (s *signIn) client(ctx context.Context, r *http.Request, settings config.OIDC) (*oidc.Provider, *oauth2.Config, error) {
	if settings.Issuer == "" {
		return nil, nil, errNoProvider
	}
	provider, err := s.discover(ctx, settings.Issuer)
	if err != nil {
		return nil, nil, err
	}
	// Some providers give groups only to this scope, and others refuse a scope that they do not know.
	scopes := []string{oidc.ScopeOpenID, "email", "profile"}
	var offers struct {
		Scopes []string `json:"scopes_supported"`
	}
	if provider.Claims(&offers) == nil && slices.Contains(offers.Scopes, "groups") {
		scopes = append(scopes, "groups")
	}
	return provider, &oauth2.Config{
		ClientID: settings.ClientID, ClientSecret: settings.ClientSecret, Endpoint: provider.Endpoint(), Scopes: scopes, RedirectURL: s.site.page(r),
	}, nil
}

// offered tells the login page whether there is a provider.
func (s *signIn) offered(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, map[string]string{"issuer": s.logins.backend.Config().OIDC.Issuer})
}

// start tells the page where to send the operator.
func (s *signIn) start(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), loginTimeout)
	defer cancel()
	_, client, err := s.client(ctx, r, s.logins.backend.Config().OIDC)
	if err != nil {
		refuseWith(w, err)
		return
	}
	verifier := oauth2.GenerateVerifier()
	state := derived("state", verifier)
	address := client.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), oidc.Nonce(derived("nonce", verifier)))
	reply(w, http.StatusOK, map[string]string{"url": address, "verifier": verifier})
}

// providerAnswer is what the provider sent the tab back with, and the verifier that the tab kept.
type providerAnswer struct {
	Code     string `json:"code"`
	State    string `json:"state"`
	Verifier string `json:"verifier"`
}

func (s *signIn) finish(w http.ResponseWriter, r *http.Request) {
	var answer providerAnswer
	if !decodeLogin(w, r, `{"code": "...", "state": "...", "verifier": "..."}`, &answer) {
		return
	}
	if answer.Verifier == "" || answer.State != derived("state", answer.Verifier) {
		refuse(w, http.StatusUnauthorized, "this sign-in was not started in this tab; start again")
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), 2*loginTimeout)
	defer cancel()
	cfg := s.logins.backend.Config()
	provider, client, err := s.client(ctx, r, cfg.OIDC)
	if err != nil {
		refuseWith(w, err)
		return
	}
	login, err := redeem(ctx, provider, client, answer, cfg.OIDC.GroupsClaim)
	if err != nil {
		s.logins.log.Warn("console sign-in failed", "client", r.RemoteAddr, "error", err)
		refuse(w, http.StatusUnauthorized, "the identity provider did not confirm the sign-in; the proxy's log says why")
		return
	}
	operator, ok := cfg.SignedIn(login.Name, login.Groups)
	if !ok {
		s.logins.log.Warn("console sign-in with no role", "name", login.Name, "groups", login.Groups)
		refuse(w, http.StatusForbidden, login.Name+" is in no group that oidc.roles gives a role")
		return
	}
	login.Issuer = cfg.OIDC.Issuer
	s.logins.begin(w, r, operator.Name, login)
}

// redeem exchanges a code for what the provider says of the person.
func redeem(ctx context.Context, provider *oidc.Provider, client *oauth2.Config, answer providerAnswer, groupsClaim string) (login store.Login, err error) {
	token, err := client.Exchange(ctx, answer.Code, oauth2.VerifierOption(answer.Verifier))
	if err != nil {
		return login, fmt.Errorf("exchanging the code: %w", err)
	}
	signed, _ := token.Extra("id_token").(string) // a missing one fails the next step
	identity, err := provider.Verifier(&oidc.Config{ClientID: client.ClientID}).Verify(ctx, signed)
	if err != nil {
		return login, fmt.Errorf("checking the ID token: %w", err)
	}
	if identity.Nonce != derived("nonce", answer.Verifier) || identity.Subject == "" {
		return login, errors.New("the ID token has no subject, or is from another sign-in")
	}
	person := claims{}
	if err := identity.Claims(&person); err != nil {
		return login, err
	}
	if (person[groupsClaim] == nil || person["email"] == nil) && provider.UserInfoEndpoint() != "" {
		info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(token))
		if err != nil {
			return login, fmt.Errorf("reading the user's details: %w", err)
		}
		if info.Subject != identity.Subject {
			return login, errors.New("the user's details are of another subject than the ID token")
		}
		if err := info.Claims(&person); err != nil {
			return login, err
		}
	}
	return store.Login{Name: person.name(), Subject: identity.Subject, Groups: person.list(groupsClaim)}, nil
}

// claims are what a provider says of a person.
type claims map[string]any

func (c claims) text(name string) string {
	text, _ := c[name].(string)
	return text
}

// list reads a claim that is a list of texts, or one text.
func (c claims) list(name string) (texts []string) {
	items, ok := c[name].([]any)
	if !ok {
		items = []any{c[name]}
	}
	for _, item := range items {
		if text, ok := item.(string); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

// name has an @ or a colon, which no name in the config can have. It never uses an address that the provider doubts.
func (c claims) name() string {
	if email := c.text("email"); strings.Contains(email, "@") && c["email_verified"] != false && c["email_verified"] != "false" {
		return strings.ToLower(email)
	}
	return config.NoAddressPrefix + cmp.Or(c.text("preferred_username"), c.text("sub"))
}
