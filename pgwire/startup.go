package pgwire

import (
	"maps"
	"slices"
	"strings"

	"writegate/classify"
	"writegate/classify/postgres"
	"writegate/internal/engine"
	"writegate/pgwire/codec"
	"writegate/pgwire/dial"
)

const readOnlyDefault = "default_transaction_read_only"

// startup is what a startup packet asks for.
type startup struct {
	user, database string
	// settings has lower-case names, and includes those given as options.
	settings   map[string]string
	extensions []string
	options    string
	// readOnly says that the client itself asked for a read-only session.
	readOnly bool
}

func parseStartup(body []byte) (startup, error) {
	s := startup{settings: map[string]string{}}
	f := codec.Fields{Rest: body}
	for name := string(f.CString()); name != ""; name = string(f.CString()) {
		switch value := string(f.CString()); {
		case name == "user":
			s.user = value
		case name == "database":
			s.database = value
		case name == "options":
			s.options = value
		case strings.HasPrefix(name, "_pq_."):
			s.extensions = append(s.extensions, name)
		default:
			s.settings[strings.ToLower(name)] = value
		}
	}
	if !f.Done() || s.user == "" {
		return s, errBadStartup
	}
	return s, nil
}

// check holds every setting to the rules for SET.
func (s *startup) check(database string, vouched classify.Vouched) error {
	if s.database != "" && s.database != database {
		return engine.Deny(engine.WrongDatabase, "this connection reaches only the database %q; name that one", database)
	}
	if err := s.expandOptions(); err != nil {
		return err
	}
	if value, ok := s.settings["replication"]; ok && !isFalse(value) {
		return engine.Deny(engine.Unsupported, "replication connections are not allowed")
	}
	if value, ok := s.settings[readOnlyDefault]; ok {
		s.readOnly = !isFalse(value)
	}
	delete(s.settings, "replication")
	delete(s.settings, readOnlyDefault)
	for _, name := range slices.Sorted(maps.Keys(s.settings)) {
		kind, reason, fault := postgres.CheckSetting(name, s.settings[name], vouched)
		if fault != nil {
			reason = fault.Message
		}
		if fault != nil || kind != classify.Read {
			return engine.Deny(engine.Rejected, "the startup parameter %q is not allowed: %s", name, reason)
		}
	}
	return nil
}

// expandOptions turns the switches in options into settings. As on the server, a setting given by
// itself wins.
func (s *startup) expandOptions() error {
	found, others := dial.ParseOptions(s.options)
	if len(others) > 0 {
		return engine.Deny(engine.Unsupported, "the startup option %q is not supported; write -c name=value", others[0])
	}
	maps.Copy(found, s.settings)
	s.settings = found
	return nil
}

func isFalse(value string) bool {
	return slices.Contains([]string{"0", "f", "false", "n", "no", "of", "off"}, strings.ToLower(value))
}
