package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/operator/roles"
)

const twoConnections = `state_dir: s
console_listen: 127.0.0.1:7878
connections:
  shop: {listen: "127.0.0.1:6543", upstream: "postgres://u@127.0.0.1/shop"}
  blog: {listen: "127.0.0.1:6544", upstream: "postgres://u@127.0.0.1/blog"}
`

func TestGroupsGiveTheHighestRoleOnItsOwnConnections(t *testing.T) {
	c, err := Parse([]byte(twoConnections+`operators: {ann: {token_sha256: `+HashToken("t")+`, email: Ann@example.com}}
oidc:
  issuer: https://id.example.com/
  client_id: writegate
  roles: {staff: viewer, shop: {role: approver, connections: [shop]}, blog: {role: approver, connections: [blog]}}`), t.TempDir())
	require.NoError(t, err)
	assert.Equal(t, "https://id.example.com/", c.OIDC.Issuer)

	operator, _ := c.SignedIn("bob@example.com", []string{"staff", "shop"})
	assert.Equal(t, Operator{Email: "bob@example.com", Grant: roles.Grant{Role: roles.Approver, Connections: []string{"shop"}}}.To("bob@example.com"), operator)
	operator, _ = c.SignedIn("ann@example.com", []string{"shop", "blog"})
	assert.Equal(t, Operator{Email: "ann@example.com", Grant: roles.Grant{Role: roles.Approver, Connections: []string{"blog", "shop"}}}.To("ann"), operator)
	operator, _ = c.SignedIn(NoAddressPrefix+"ann@example.com", []string{"shop"})
	assert.Empty(t, operator.Email, "a user name is no verified address")
	_, ok := c.SignedIn("ann@example.com", []string{"sales"})
	assert.False(t, ok)
	assert.True(t, c.Tokenless().May(roles.SeeRows))
}

func TestBadRightsAreRefused(t *testing.T) {
	operator := func(keys string) string {
		return "operators: {ann: {token_sha256: " + HashToken("t") + ", " + keys + "}}"
	}
	for text, why := range map[string]string{
		operator("role: owner"):     "not a role",
		operator("connections: []"): "at least one",
		"operators:\n  ann:\n    token_sha256: " + HashToken("t") + "\n    role:":                   "ann.role",
		"operators:\n  ann:\n    token_sha256: " + HashToken("t") + "\n    connections:":            "at least one",
		operator("connections: [shpo]"):                                                             "no connection",
		"oidc: {issuer: 'http://id.example.com', client_id: w, roles: {a: admin}}":                  "https",
		"oidc: {issuer: 'https://id.example.com', client_id: w, roles: {}}":                         "at least one group",
		"oidc: {issuer: 'https://id.example.com', client_id: w, roles: {a: }}":                      "no value",
		"oidc: {issuer: 'https://id.example.com', client_id: w, roles: {a: {connections: [shop]}}}": "role",
	} {
		_, err := Parse([]byte(twoConnections+text), t.TempDir())
		assert.ErrorContains(t, err, why, text)
	}
}
