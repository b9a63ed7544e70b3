package catalog

import (
	"context"
	"fmt"
	"strings"

	"writegate/classify"
	"writegate/internal/config"
)

// Problem is something about an account that keeps the proxy from working, or would hurt.
type Problem struct {
	// Fatal says that agents can do nothing with the account.
	Fatal   bool
	Message string
	// SQL mends it, when an administrator runs it in the database. It may be empty.
	SQL []string
}

// Needs is what a config expects of an account.
type Needs struct {
	// Functions are the entries of read_functions.
	Functions []string
	// Monitors says that the proxy watches the server's other sessions with this account.
	Monitors bool
}

// CheckAccount logs in and looks for what the account lacks. It changes nothing.
func CheckAccount(ctx context.Context, upstream config.Upstream, needs Needs) ([]Problem, error) {
	if upstream.Dialect == classify.MySQL {
		return checkMySQLAccount(ctx, upstream, needs)
	}
	return checkPostgresAccount(ctx, upstream, needs)
}

const (
	noTableMessage  = "the account can read no table, so every query of an agent would fail"
	exposureMessage = "the account can see what other sessions run, so agents can read the application's SQL and its values"
)

// routine is a function of the database.
type routine struct{ Schema, Name string }

// unknownFunctions finds the entries of read_functions that name none of the routines.
func unknownFunctions(entries []string, routines []routine) (problems []Problem) {
	known := map[string]bool{}
	for _, r := range routines {
		known[strings.ToLower(r.Name)], known[strings.ToLower(r.Schema+"."+r.Name)] = true, true
	}
	for _, entry := range entries {
		if !known[strings.ToLower(strings.ReplaceAll(entry, `"`, ""))] {
			problems = append(problems, Problem{Message: fmt.Sprintf(
				"read_functions lists %q, but the account sees no such function; correct its spelling, or remove it", entry)})
		}
	}
	return problems
}
