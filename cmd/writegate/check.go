package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"writegate/internal/catalog"
	"writegate/internal/config"
	"writegate/internal/operator/control"
	"writegate/internal/operator/render"
	"writegate/internal/store/accessfile"
	"writegate/internal/visible"
)

// checkTimeout bounds the check of one upstream.
const checkTimeout = 15 * time.Second

// result is how one check went.
type result string

const (
	passed result = "ok"
	noted  result = "note"
	warned result = "warning"
	failed result = "failed"
)

var resultTones = map[result]render.Tone{passed: render.Good, noted: render.Plain, warned: render.Caution, failed: render.Danger}

type finding struct {
	Result  result `json:"result"`
	Subject string `json:"subject"`
	Message string `json:"message"`
	// SQL mends what was found.
	SQL []string `json:"sql,omitempty"`
}

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check the config, access.json, and each upstream and its guard",
		Long: `Check the config, access.json, and each upstream and its guard, and each database account for
rights that it lacks or should not have. It prints the SQL that mends what it finds.
It changes nothing, and warnings alone do not fail it.`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, cfg, err := a.loadConfig()
			if err != nil {
				return err
			}
			return a.report(slices.Concat(checkFiles(file, cfg), checkStore(cmd.Context(), cfg), checkUpstreams(cmd.Context(), cfg)))
		},
	}
	a.jsonFlag(cmd)
	return cmd
}

func outcome(subject string, err error, success string) finding {
	if err != nil {
		return finding{Result: failed, Subject: subject, Message: err.Error()}
	}
	return finding{Result: passed, Subject: subject, Message: success}
}

func checkFiles(file string, cfg *config.Config) []finding {
	findings := []finding{{Result: passed, Subject: file, Message: fmt.Sprintf("%s, %s, %s",
		render.Count(len(cfg.Connections), "connection"), render.Count(len(cfg.Agents), "agent"), render.Count(len(cfg.Operators), "operator"))}}
	if info, err := os.Stat(file); err == nil && info.Mode()&0o002 != 0 {
		findings = append(findings, finding{Result: warned, Subject: file, Message: "every user of this machine can change it, and so become an operator"})
	}
	if err := control.CheckSocketPath(control.SocketPath(cfg.StateDir)); err != nil {
		findings = append(findings, finding{Result: failed, Subject: "state_dir", Message: err.Error()})
	}
	if cfg.TLS.Cert != "" {
		_, err := cfg.Certificate()
		findings = append(findings, outcome("tls", err, "the certificate and its key match"))
	}
	if cfg.Store != nil {
		return findings
	}
	return append(findings, outcome(accessfile.FileName, accessfile.Check(cfg.StateDir), "nothing wrong"))
}

func checkUpstreams(ctx context.Context, cfg *config.Config) []finding {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	names := cfg.ConnectionNames()
	findings := make([][]finding, len(names))
	var checks sync.WaitGroup
	for i, name := range names {
		checks.Go(func() { findings[i] = checkConnection(ctx, cfg.Connections[name]) })
	}
	checks.Wait()
	return slices.Concat(findings...)
}

// checkConnection checks the connection's account, and then those that agents have of their own.
func checkConnection(ctx context.Context, c config.Connection) []finding {
	findings := checkLogin(ctx, c.Name, c.Upstream, catalog.Needs{Functions: c.Vouched.Functions, Monitors: true})
	if findings[0].Result == passed {
		findings = append(findings, checkUnproven(ctx, c)...)
	}
	for _, agent := range slices.Sorted(maps.Keys(c.Accounts)) {
		findings = append(findings, checkLogin(ctx, c.Name+", agent "+agent, c.Upstream.As(c.Accounts[agent]), catalog.Needs{})...)
	}
	return findings
}

func checkLogin(ctx context.Context, subject string, upstream config.Upstream, needs catalog.Needs) []finding {
	report, err := catalog.Check(ctx, upstream)
	var problems []catalog.Problem
	if err == nil {
		problems, err = catalog.CheckAccount(ctx, upstream, needs)
	}
	findings := []finding{outcome(subject, err, fmt.Sprintf("%s at %s; the read-only guard can be set", report.Version, upstream))}
	for _, warning := range report.Warnings {
		findings = append(findings, finding{Result: warned, Subject: subject, Message: warning})
	}
	for _, problem := range problems {
		found := finding{Result: warned, Subject: subject, Message: problem.Message, SQL: problem.SQL}
		if problem.Fatal {
			found.Result = failed
		}
		findings = append(findings, found)
	}
	return findings
}

func (a *app) report(findings []finding) (err error) {
	t := a.terminal()
	var lines []string
	failures := 0
	for _, f := range findings {
		label := t.Paint(resultTones[f.Result], fmt.Sprintf("%-9s", f.Result))
		lines = append(lines, t.Hang(label, render.Plain, f.Subject+": "+f.Message)...)
		for _, sql := range f.SQL {
			lines = append(lines, "           "+visible.Text(sql)) // never wrapped, so that it can be copied
		}
		if f.Result == failed {
			failures++
		}
	}
	if a.json {
		err = a.printJSON(findings)
	} else {
		err = a.print(lines...)
	}
	if failures > 0 {
		return fmt.Errorf("%s failed", render.Count(failures, "check"))
	}
	return err
}
