package main

import (
	"context"
	"fmt"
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
)

// checkTimeout bounds the check of one upstream.
const checkTimeout = 15 * time.Second

// result is how one check went.
type result string

const (
	passed result = "ok"
	warned result = "warning"
	failed result = "failed"
)

var resultTones = map[result]render.Tone{passed: render.Good, warned: render.Caution, failed: render.Danger}

type finding struct {
	Result  result `json:"result"`
	Subject string `json:"subject"`
	Message string `json:"message"`
}

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check the config, access.json, and each upstream and its guard",
		Long: `Check the config, access.json, and each upstream and its guard, and warn of an
over-privileged upstream account. It changes nothing, and warnings alone do not fail it.`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, err := a.findConfig()
			if err != nil {
				return err
			}
			cfg, err := config.Load(file)
			if err != nil {
				return err
			}
			return a.report(slices.Concat(checkFiles(file, cfg), checkUpstreams(cmd.Context(), cfg)))
		},
	}
	a.jsonFlag(cmd)
	return cmd
}

func outcome(subject string, err error, success string) finding {
	if err != nil {
		return finding{failed, subject, err.Error()}
	}
	return finding{passed, subject, success}
}

func checkFiles(file string, cfg *config.Config) []finding {
	findings := []finding{{passed, file, fmt.Sprintf("%s, %s, %s",
		render.Count(len(cfg.Connections), "connection"), render.Count(len(cfg.Agents), "agent"), render.Count(len(cfg.Operators), "operator"))}}
	if info, err := os.Stat(file); err == nil && info.Mode()&0o002 != 0 {
		findings = append(findings, finding{warned, file, "every user of this machine can change it, and so become an operator"})
	}
	if err := control.CheckSocketPath(control.SocketPath(cfg.StateDir)); err != nil {
		findings = append(findings, finding{failed, "state_dir", err.Error()})
	}
	if cfg.TLS.Cert != "" {
		_, err := cfg.Certificate()
		findings = append(findings, outcome("tls", err, "the certificate and its key match"))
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
		checks.Go(func() {
			upstream := cfg.Connections[name].Upstream
			report, err := catalog.Check(ctx, upstream)
			findings[i] = []finding{outcome(name, err, fmt.Sprintf("%s at %s; the read-only guard can be set", report.Version, upstream))}
			for _, warning := range report.Warnings {
				findings[i] = append(findings[i], finding{warned, name, warning})
			}
		})
	}
	checks.Wait()
	return slices.Concat(findings...)
}

func (a *app) report(findings []finding) (err error) {
	t := a.terminal()
	var lines []string
	failures := 0
	for _, f := range findings {
		label := t.Paint(resultTones[f.Result], fmt.Sprintf("%-9s", f.Result))
		lines = append(lines, t.Hang(label, render.Plain, f.Subject+": "+f.Message)...)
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
