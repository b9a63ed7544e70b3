package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"writegate/classify"
)

var (
	knownParams = map[classify.Dialect][]string{
		classify.Postgres: {
			"sslmode", "sslrootcert", "sslcert", "sslkey", "connect_timeout", "target_session_attrs", "host", "port",
			"application_name", "channel_binding", "options", "schema",
		},
		classify.MySQL: {
			"sslmode", "sslrootcert", "sslcert", "sslkey", "connect_timeout", "target_session_attrs", "socket", SendPasswordParam,
		},
	}
	// Drivers spell one parameter in many ways, so the tables from here on are keyed by folded names.
	synonyms = map[string]string{
		"sslca": "sslrootcert", "currentschema": "schema", "searchpath": "schema", "targetservertype": "target_session_attrs",
		"unixsocket": "socket", "socketpath": "socket",
	}
	// ignoredParams tune a client's own pool, sockets or decoding. An agent's driver chooses those for itself.
	ignoredParams = strings.Fields(`
		charset characterencoding useunicode collation encoding clientencoding parsetime loc servertimezone timezone
		pgbouncer supa workaround connectionlimit pool pooltimeout poolsize poolmaxconns poolminconns maxidleconnectionlifetime
		maxconnectionlifetime statementcachesize preparedstatementcachesize preparedstatements preparethreshold
		defaultqueryexecmode binaryparameters interpolateparams multistatements allowmultiqueries rewritebatchedstatements
		rewritebatchedinserts keepalives keepalivesidle keepalivesinterval keepalivescount tcpkeepalive tcpusertimeout
		sockettimeout readtimeout writetimeout timeout reconnect autoreconnect fallbackapplicationname loadbalancehosts
		sslnegotiation sslsni sslcompression uselibpqcompat serverversion`)

	// sslModes is in order of strength.
	sslModes = []string{"disable", "allow", "prefer", "require", "verify-ca", "verify-full"}
	// tlsParams gives the sslmode for each folded value of the parameters that ask for TLS.
	tlsParams = map[string]map[string]string{
		"sslmode": modeNames, "ssl": switchNames, "tls": switchNames, "usessl": switchNames, "requiressl": switchNames,
		"sslaccept":     {"strict": "verify-full", "acceptinvalidcerts": "require"},
		"sslverifycert": verifyNames, "sslverifyidentity": verifyNames, "verifyservercertificate": verifyNames,
	}
	modeNames = map[string]string{
		"disable": "disable", "disabled": "disable", "allow": "allow", "prefer": "prefer", "preferred": "prefer",
		"require": "require", "required": "require", "noverify": "require",
		"verifyca": "verify-ca", "verifyfull": "verify-full", "verifyidentity": "verify-full",
	}
	switchNames = map[string]string{
		"true": "verify-full", "1": "verify-full", "false": "disable", "0": "disable", "skipverify": "require",
		`{"rejectunauthorized":true}`: "verify-full", `{"rejectunauthorized":false}`: "require",
	}
	// Turning a check off asks for no mode of its own.
	verifyNames = map[string]string{"true": "verify-full", "1": "verify-full", "false": "", "0": ""}

	paramName  = regexp.MustCompile(`^[A-Za-z_-]{1,40}$`)
	separators = strings.NewReplacer("_", "", "-", "", " ", "")
)

func fold(name string) string { return strings.ToLower(separators.Replace(name)) }

func (u *Upstream) setParams(query, dir string) error {
	values, err := url.ParseQuery(query)
	if err != nil {
		return errors.New("the URL's parameters must be name=value pairs joined by &")
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		given := values[name]
		if name == "host" || name == "port" {
			given = []string{strings.Join(given, ",")}
		}
		if slices.Contains(ignoredParams, fold(name)) {
			continue
		}
		if len(given) != 1 || given[0] == "" || strings.ContainsRune(given[0], 0) {
			return fmt.Errorf("the URL's %s must have one value", cmp.Or(paramName.FindString(name), "parameter"))
		}
		if err := u.setParam(name, given[0], dir); err != nil {
			return err
		}
	}
	// Prisma, whose parameter sslaccept is, names the authority's certificate with sslcert.
	if values.Has("sslaccept") && u.Params["sslcert"] != "" && u.Params["sslkey"] == "" && u.Params["sslrootcert"] == "" {
		u.Params["sslrootcert"] = u.Params["sslcert"]
		delete(u.Params, "sslcert")
	}
	u.Role = targetRoles[u.Params["target_session_attrs"]]
	return nil
}

func (u *Upstream) setParam(name, text, dir string) (err error) {
	folded, known := fold(name), knownParams[u.Dialect]
	if meanings, ok := tlsParams[folded]; ok {
		return u.askForTLS(name, text, meanings)
	}
	if folded == "gssencmode" && (text == "disable" || text == "prefer") {
		return nil
	}
	i := slices.IndexFunc(known, func(k string) bool { return fold(k) == folded || k == synonyms[folded] })
	if i < 0 {
		return fmt.Errorf("the URL has an unknown parameter %s; those for %s are %s",
			cmp.Or(paramName.FindString(name), "name"), u.Dialect, strings.Join(known, ", "))
	}
	if u.Params[known[i]] != "" {
		return fmt.Errorf("the URL's %s must have one value", known[i])
	}
	u.Params[known[i]], err = checkParam(known[i], text, dir)
	return err
}

// askForTLS keeps the strongest mode that any parameter asks for.
func (u *Upstream) askForTLS(name, text string, meanings map[string]string) error {
	mode, ok := meanings[fold(text)]
	if !ok {
		mode, ok = modeNames[fold(text)]
	}
	if !ok {
		return fmt.Errorf("the URL's %s is not understood; sslmode must be one of %s", name, strings.Join(sslModes, ", "))
	}
	if slices.Index(sslModes, mode) > slices.Index(sslModes, u.Params["sslmode"]) {
		u.Params["sslmode"] = mode
	}
	return nil
}

func checkParam(name, text, dir string) (string, error) {
	switch name {
	case "sslrootcert", "sslcert", "sslkey":
		if name != "sslrootcert" || text != systemRoots {
			return absolute(dir, text), nil
		}
	case "connect_timeout":
		if _, err := strconv.ParseUint(text, 10, 16); err != nil {
			return "", errors.New("the URL's connect_timeout must be a number of seconds")
		}
	case SendPasswordParam:
		if text != "true" && text != "false" {
			return "", fmt.Errorf("the URL's %s must be true or false", name)
		}
	case "channel_binding":
		if !slices.Contains([]string{"disable", "prefer", "require"}, text) {
			return "", errors.New("the URL's channel_binding must be disable, prefer or require")
		}
	case "target_session_attrs":
		if _, ok := targetRoles[text]; !ok {
			return "", errors.New("the URL's target_session_attrs must be any, read-write, primary, read-only, standby or prefer-standby")
		}
	}
	return text, nil
}
