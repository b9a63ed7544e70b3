package postgres

import (
	"cmp"
	"slices"
	"strings"

	"writegate/classify"
)

const (
	guardSetting        = "transaction_read_only"
	defaultGuardSetting = "default_transaction_read_only"
)

// secretSettings may hold a password, or a command line with one.
var secretSettings = set(`primary_conninfo ssl_passphrase_command archive_command restore_command
	archive_cleanup_command recovery_end_command`)

// SecretSettings lists the settings whose values may hold a password.
func SecretSettings() (names []string) {
	for name := range secretSettings {
		names = append(names, name)
	}
	return names
}

// CheckSetting judges a startup parameter as it would judge set_config.
func CheckSetting(name, value string, vouched classify.Vouched) (classify.Kind, string, *classify.Fault) {
	w := walker{classifier: &classifier{vouchedSettings: vouched.Settings}}
	w.setting(name, func() (string, bool) { return value, true })
	w.settle()
	return w.kind, w.reason, w.fault
}

// setting judges an assignment. value is asked for only if it matters, and reports whether it is known.
func (w *walker) setting(name string, value func() (string, bool)) {
	name = lower(name)
	w.traits |= classify.Settings
	switch name {
	case guardSetting, defaultGuardSetting:
		if !isBoolean(value, true) {
			w.forbid("changing " + name + " in this way would switch the read-only guard off")
		}
	case "standard_conforming_strings":
		if !isBoolean(value, true) {
			w.forbid("standard_conforming_strings must stay on, so that the proxy and the server read text alike")
		}
	case "backslash_quote":
		if text, _ := value(); lower(text) != "safe_encoding" && !isBoolean(value, false) {
			w.forbid("backslash_quote must stay safe_encoding or off, so that the proxy and the server read text alike")
		}
	case "client_encoding":
		w.traits |= classify.Relexes
		if text, known := value(); !known {
			w.forbid("client_encoding must be set to a literal")
		} else if _, err := Encoding(text); err != nil {
			w.forbid(err.Error())
		}
	default:
		w.ordinarySetting(name)
		w.memorySetting(name, value)
	}
}

func (w *walker) ordinarySetting(name string) {
	r, known := knownSettings[name]
	vouched := slices.ContainsFunc(w.vouchedSettings, func(entry string) bool { return strings.EqualFold(entry, name) })
	if len(name) > maxMessage {
		name = strings.ToValidUTF8(name[:maxMessage], "")
	}
	switch {
	case known:
		w.raise(r.kind, "sets "+name+", which "+r.reason)
	case vouched:
	case strings.Contains(name, "."):
		w.raise(classify.Unknown, "sets "+name+", which may steer row-level security; "+
			"if it is harmless, an operator can list it in read_settings")
	default:
		w.raise(classify.Admin, "sets "+name+", which is not known to be a harmless setting")
	}
}

// isBoolean reports whether the server reads the value as want. It takes any unambiguous prefix.
func isBoolean(value func() (string, bool), want bool) bool {
	text, known := value()
	spellings := []string{"false", "no", "off", "0"}
	if want {
		spellings = []string{"true", "yes", "on", "1"}
	}
	text = lower(text)
	return known && text != "" && text != "o" &&
		slices.ContainsFunc(spellings, func(word string) bool { return strings.HasPrefix(word, text) })
}

func (w *walker) setConfig(name, value *node) {
	text, known := w.constant(cmp.Or(w.pinned[name], name))
	if !known {
		w.forbid(computedSetting)
		return
	}
	w.setting(text, func() (string, bool) { return w.constant(value) })
}

// showSetting judges reading one setting, or, if the name is not known, any.
func (w *walker) showSetting(name string, known bool) {
	if name = lower(name); secretSettings[name] {
		w.raise(classify.Admin, "reads "+name+", which may hold a password")
	} else if !known && w.catalog.Passwords.Settings {
		w.raise(classify.Admin, "may read a setting that holds a password; ask for settings by name")
	}
}

// setValue gives the single value of a SET.
func (w *walker) setValue(n *node) func() (string, bool) {
	return func() (string, bool) {
		if args := n.list("args"); len(args) == 1 {
			return w.constant(&args[0])
		}
		return "", false
	}
}

// variableSet judges SET and RESET of one setting.
func (w *walker) variableSet(n *node) {
	name := lower(n.str("name"))
	switch name {
	case "standard_conforming_strings", "backslash_quote", "client_encoding", "role", "session_authorization":
		// These go back to the value that the session was admitted with.
		if kind := n.str("kind"); kind == "VAR_RESET" || kind == "VAR_SET_DEFAULT" {
			w.traits |= classify.Settings
			if name == "client_encoding" {
				w.traits |= classify.Relexes
			}
			return
		}
	}
	if _, claims := memorySettings[name]; claims && n.str("kind") != "VAR_SET_VALUE" {
		w.traits |= classify.Settings
		w.ordinarySetting(name)
		return
	}
	if name == "role" {
		if value, _ := w.setValue(n)(); value == "none" {
			w.traits |= classify.Settings
			return
		}
	}
	w.setting(name, w.setValue(n))
}
