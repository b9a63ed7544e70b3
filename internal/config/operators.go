package config

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"writegate/internal/operator/roles"
)

// maxApprovers is the most people that a connection can ask to approve each card.
const maxApprovers = 5

// NoAddressPrefix starts the name of a person who has signed in with no verified email address. Any other's name is the address.
const NoAddressPrefix = "oidc:"

// Operator is a person who is known by a token.
type Operator struct {
	// TokenSHA256 is in lower-case hex.
	TokenSHA256 string
	// Email is the person's address at the identity provider, in lower case, or empty.
	Email string
	roles.Grant
}

// To gives the operator's grant and address to a caller who has the token.
func (o Operator) To(name string) roles.Operator {
	caller := o.Grant.To(name)
	caller.Email = o.Email
	return caller
}

// OIDC is the identity provider that operators sign in to the console with.
type OIDC struct {
	Issuer, ClientID, ClientSecret string
	// GroupsClaim names the claim that lists a person's groups, and Roles has a grant for each group.
	GroupsClaim string
	Roles       map[string]roles.Grant
}

// OperatorWith gives the operator whose token this is.
func (c *Config) OperatorWith(token string) (roles.Operator, bool) {
	name, ok := c.Operator(token)
	if !ok {
		return roles.Operator{}, false
	}
	return c.Operators[name].To(name), true
}

// Tokenless is a caller on the control socket who gives no token. That caller sees rows only while every
// operator with a token does, so that nobody sees more by leaving a token out.
func (c *Config) Tokenless() roles.Operator {
	for name, operator := range c.Operators {
		if !operator.To(name).SeesEverything() {
			return roles.Tokenless(false)
		}
	}
	return roles.Tokenless(true)
}

// SignedIn gives the operator that the identity provider has vouched for, unless none of the groups has a role.
// A person who also has a token has the same name either way, and so has one vote.
func (c *Config) SignedIn(name string, groups []string) (roles.Operator, bool) {
	var grants []roles.Grant
	for _, group := range groups {
		if grant, ok := c.OIDC.Roles[group]; ok {
			grants = append(grants, grant)
		}
	}
	if grants == nil {
		return roles.Operator{}, false
	}
	person := roles.Highest(grants).To(name)
	if !strings.HasPrefix(name, NoAddressPrefix) {
		person.Email = name
	}
	for configured, operator := range c.Operators {
		if operator.Email != "" && operator.Email == person.Email {
			person.Name = configured
		}
	}
	return person, true
}

func (d *decoder) operator(v value, c *Config) (o Operator) {
	d.fields(v, d.withGrant(&o.Grant, c, fields{
		"token_sha256": func(v value) { o.TokenSHA256 = d.tokenHash(v, c) },
		"email":        func(v value) { o.Email = d.email(v, c) },
	}), "token_sha256")
	return o
}

func (d *decoder) tokenHash(v value, c *Config) string {
	hash := strings.ToLower(d.text(v))
	if sum, err := hex.DecodeString(hash); err != nil || len(sum) != sha256.Size {
		d.fail(v, "must be the token's SHA-256 in 64 hex digits, not the token itself")
	}
	if hash == HashToken("") || hash == HashToken("\n") {
		d.fail(v, "is the hash of an empty token")
	}
	for name, other := range c.Operators {
		if other.TokenSHA256 == hash {
			d.fail(v, "is also the token of operator %s, so the log could not tell them apart", name)
		}
	}
	return hash
}

func (d *decoder) email(v value, c *Config) string {
	email := strings.ToLower(d.text(v))
	if !strings.Contains(email, "@") {
		d.fail(v, "must be an email address")
	}
	for name, other := range c.Operators {
		if other.Email == email {
			d.fail(v, "is also the address of operator %s", name)
		}
	}
	return email
}

// withGrant adds the keys of a grant to a section's own.
func (d *decoder) withGrant(grant *roles.Grant, c *Config, own fields) fields {
	own["role"] = func(v value) { grant.Role = d.role(v) }
	own["connections"] = func(v value) {
		if grant.Connections = d.connectionNames(v, c); len(grant.Connections) == 0 {
			d.fail(v, "needs at least one connection; leave the key out for all of them")
		}
	}
	return own
}

func (d *decoder) role(v value) roles.Role {
	role, err := roles.Parse(d.text(v))
	if err != nil {
		d.fail(v, "%v", err)
	}
	return role
}

func (d *decoder) oidc(v value, c *Config) OIDC {
	o := OIDC{GroupsClaim: "groups", Roles: map[string]roles.Grant{}}
	d.fields(v, fields{
		"issuer":        func(v value) { o.Issuer = d.issuer(v) },
		"client_id":     func(v value) { o.ClientID = d.text(v) },
		"client_secret": func(v value) { o.ClientSecret = d.text(v) },
		"groups_claim":  func(v value) { o.GroupsClaim = d.text(v) },
		"roles": func(v value) {
			d.pairs(v, func(group string, v value) { o.Roles[group] = d.groupGrant(v, c) })
			if len(o.Roles) == 0 {
				d.fail(v, "needs at least one group with its role, such as dba: admin")
			}
		},
	}, "issuer", "client_id", "roles")
	d.afterwards(func() {
		if c.ConsoleListen == "" {
			d.fail(v, "signs operators in to the console, so it needs console_listen")
		}
	})
	return o
}

// groupGrant reads a role alone, or a role with its connections.
func (d *decoder) groupGrant(v value, c *Config) (grant roles.Grant) {
	if len(v.Content) == 0 {
		return roles.Grant{Role: d.role(v)}
	}
	d.fields(v, d.withGrant(&grant, c, fields{}), "role")
	return grant
}

func (d *decoder) issuer(v value) string {
	if u := d.webURL(v); u != nil && u.Scheme != "https" && !Loopback(u.Hostname()) {
		d.fail(v, "must start with https://, unless it is on this machine")
	}
	return d.text(v)
}
