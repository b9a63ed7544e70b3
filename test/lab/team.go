package lab

import (
	"os/exec"
	"testing"

	"writegate/internal/config"
)

// TokenOf is the token of an operator that Colleague adds.
func TokenOf(name string) string { return "token-for-tests-of-" + name }

// Colleague adds an operator with a role, on the connections given or else on all.
func Colleague(name, role string, connections ...string) Option {
	operator := section{"token_sha256": config.HashToken(TokenOf(name)), "role": role}
	if connections != nil {
		operator["connections"] = connections
	}
	return Set("operators."+name, operator)
}

// CommandAs is Command with a colleague's token.
func (p *Proxy) CommandAs(t testing.TB, name string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := p.Command(t, args...)
	cmd.Env = append(cmd.Env, "WRITEGATE_TOKEN="+TokenOf(name))
	return cmd
}

// RunAs is Run as a colleague.
func (p *Proxy) RunAs(t testing.TB, name string, args ...string) string {
	t.Helper()
	return Output(t, p.CommandAs(t, name, args...))
}

// FailsAs is Fails as a colleague.
func (p *Proxy) FailsAs(t testing.TB, name string, args ...string) string {
	t.Helper()
	return Spawn(t, p.CommandAs(t, name, args...)).Fails(t)
}
