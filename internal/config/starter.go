package config

import (
	"cmp"
	_ "embed"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"text/template"

	"writegate/classify"
)

// Starter describes a first config: one connection, one agent and one operator.
type Starter struct {
	StateDir                     string
	ConsoleListen, MetricsListen string
	Connection, Listen           string
	// Upstream is a URL. If it is empty, the config takes one from the variable DATABASE_URL.
	Upstream        string
	Agent, Password string
	Operator, Token string
}

// NewStarter fills a Starter with defaults and fresh secrets, for the caller to adjust. The
// connection is named after the database. upstream may be empty.
func NewStarter(upstream string) (Starter, error) {
	s := Starter{
		StateDir: "state", ConsoleListen: "127.0.0.1:7878", MetricsListen: "127.0.0.1:9478",
		Connection: "db", Listen: "127.0.0.1:6543", Upstream: upstream,
		Agent: "agent", Password: NewSecret(), Operator: "operator", Token: NewSecret(),
	}
	if upstream == "" {
		return s, nil
	}
	u, err := ParseUpstream(upstream)
	if err != nil {
		return Starter{}, err
	}
	s.Connection = cmp.Or(validName.FindString(u.Database), s.Connection)
	if u.Dialect == classify.MySQL {
		s.Listen = "127.0.0.1:6033"
	}
	return s, nil
}

//go:embed starter.yaml.tmpl
var starterText string

var starterTemplate = template.Must(template.New("").Funcs(template.FuncMap{"hash": HashToken, "yaml": yamlScalar}).Parse(starterText))

// yamlScalar quotes text unless it is surely read back as it stands.
func yamlScalar(text string) string {
	if validName.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text)
}

// Text is the commented file that `init` writes. It holds the password, and the token's hash.
func (s Starter) Text() []byte {
	// In a URL %7B is {, so a password that contains ${ is not taken for a variable.
	s.Upstream = cmp.Or(strings.ReplaceAll(s.Upstream, "${", "$%7B"), "${DATABASE_URL}")
	var text strings.Builder
	if err := starterTemplate.Execute(&text, s); err != nil {
		panic(fmt.Sprintf("the starter template does not fit its data: %v", err))
	}
	return []byte(text.String())
}

// Config is the checked config, for serving without a file. Paths start from the working directory.
func (s Starter) Config() (*Config, error) {
	c, err := Parse(s.Text(), ".")
	if err != nil {
		return nil, fmt.Errorf("%s", generatedLine.ReplaceAllString(err.Error(), ""))
	}
	return c, nil
}

// generatedLine matches references to lines of a text that nobody has seen.
var generatedLine = regexp.MustCompile(`config: line \d+: |(, set)? on line \d+`)
