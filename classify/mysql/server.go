package mysql

import (
	"fmt"
	"strings"
)

// Server is the flavour and version of a server. The zero Server is one of either flavour.
type Server struct {
	MariaDB bool
	// Version is numbered as in executable comments: 10.11.19 is 101119.
	Version int
}

// ParseServer reads what VERSION() returns.
func ParseServer(version string) (Server, error) {
	var major, minor, patch int
	if _, err := fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch); err != nil || major < 1 {
		return Server{}, fmt.Errorf("the server's version %q is not of the form 8.4.0", version)
	}
	return Server{MariaDB: strings.Contains(version, "MariaDB"), Version: major*10000 + minor*100 + patch}, nil
}

func (s Server) String() string {
	flavour := "MySQL"
	if s.MariaDB {
		flavour = "MariaDB"
	}
	return fmt.Sprintf("%s %d.%d.%d", flavour, s.Version/10000, s.Version/100%100, s.Version%100)
}

func (s Server) known() bool { return s.Version != 0 }

func (s Server) isMySQL() bool { return s.known() && !s.MariaDB }

// newer reports whether the server may have statements that this package has not heard of.
func (s Server) newer() bool {
	if s.MariaDB {
		return s.Version >= 130000
	}
	return s.Version >= 100000
}

// builtins gives the names of the server's built-in functions, in capitals.
func (s Server) builtins() map[string]bool {
	names := map[string]bool{}
	for heading, words := range functionLists {
		if s.has(heading) {
			for _, word := range words {
				names[word] = true
			}
		}
	}
	return names
}

// has reports whether a heading of functions.txt lists built-ins of this server.
func (s Server) has(heading string) bool {
	var flavour string
	var since int
	_, _ = fmt.Sscan(heading, &flavour, &since) // a heading may have no version
	switch flavour {
	case "both", "hashes":
		return true
	case "mysql", "mariadb":
		return !s.known() || s.MariaDB == (flavour == "mariadb") && s.Version >= since
	}
	return false
}
