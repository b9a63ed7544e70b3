package pgwire

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"writegate/classify"
	"writegate/classify/postgres"
	"writegate/internal/engine"
	"writegate/pgwire/codec"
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
	found := map[string]string{}
	for words := splitOptions(s.options); len(words) > 0; words = words[1:] {
		setting, ok := strings.CutPrefix(words[0], "--")
		if !ok {
			setting, ok = strings.CutPrefix(words[0], "-c")
			if ok && setting == "" && len(words) > 1 {
				words = words[1:]
				setting = words[0]
			}
		}
		name, value, assigns := strings.Cut(setting, "=")
		if !ok || !assigns {
			return engine.Deny(engine.Unsupported, "the startup option %q is not supported; write -c name=value", words[0])
		}
		found[strings.ToLower(strings.ReplaceAll(name, "-", "_"))] = value
	}
	maps.Copy(found, s.settings)
	s.settings = found
	return nil
}

// splitOptions splits at white space, which a backslash escapes.
func splitOptions(options string) (words []string) {
	var word strings.Builder
	escaped := false
	for _, r := range options + " " {
		switch {
		case !escaped && r == '\\':
			escaped = true
		case escaped || r > unicode.MaxASCII || !unicode.IsSpace(r):
			word.WriteRune(r)
			escaped = false
		case word.Len() > 0:
			words = append(words, word.String())
			word.Reset()
		}
	}
	return words
}

func isFalse(value string) bool {
	return slices.Contains([]string{"0", "f", "false", "n", "no", "of", "off"}, strings.ToLower(value))
}
