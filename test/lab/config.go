package lab

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"

	"gopkg.in/yaml.v3"
)

// The names and secrets in a proxy's config. Both agents have the same password.
const (
	Connection    = "shop"
	Agent         = "coder"
	ReadOnlyAgent = "reader"
	Password      = "agent-password-0123456789"
	Operator      = "ops"
	Token         = "operator-token-for-tests-0123456789"
)

type section = map[string]any

// Option changes the config.
type Option func(config section)

// Set gives a value to a dotted key, such as "approvals.timeout". A nil value removes the key.
func Set(key string, value any) Option {
	return func(config section) {
		names := strings.Split(key, ".")
		for _, name := range names[:len(names)-1] {
			if config[name] == nil {
				config[name] = section{}
			}
			config = config[name].(section)
		}
		if last := names[len(names)-1]; value == nil {
			delete(config, last)
		} else {
			config[last] = value
		}
	}
}

// defaults vouch for vouched_note, which writes, so that only the second guard can stop it.
func (p *Proxy) defaults() section {
	return section{
		"state_dir":      p.StateDir,
		"console_listen": p.ConsoleAddr,
		"metrics_listen": p.MetricsAddr,
		"shutdown_grace": "1s",
		"connections": section{Connection: section{
			"listen": p.Addr, "upstream": p.DB.URL, "read_functions": []string{"vouched_note"},
		}},
		"agents": section{
			Agent:         section{"password": Password, "connections": []string{Connection}},
			ReadOnlyAgent: section{"password": Password, "connections": []string{Connection}, "read_only": true},
		},
		"operators": section{Operator: section{"token_sha256": fmt.Sprintf("%x", sha256.Sum256([]byte(Token)))}},
	}
}

// Configure applies options on top of the earlier ones, and rewrites the config file.
func (p *Proxy) Configure(options ...Option) error {
	for _, option := range options {
		option(p.config)
	}
	text, err := yaml.Marshal(p.config)
	if err != nil {
		return err
	}
	return os.WriteFile(p.ConfigFile, text, 0o600)
}
