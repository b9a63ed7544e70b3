package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"writegate/internal/audit"
	"writegate/internal/config"
	"writegate/internal/operator/render"
	"writegate/internal/store/postgres"
	"writegate/internal/store/sqlite"
	"writegate/internal/store/tables"
)

func (a *app) verifyActivity(ctx context.Context) error {
	stateDir, err := a.stateDir()
	if err != nil {
		return err
	}
	report, err := audit.Verify(stateDir)
	if err != nil {
		return err
	}
	shared, err := a.sharedStore(stateDir)
	if err != nil {
		return fmt.Errorf("the chain is intact, but the store cannot be checked: %w", err)
	}
	var agreement tables.Agreement
	storeName := sqlite.FileName
	if shared != nil {
		storeName = "PostgreSQL"
		agreement, err = postgres.Verify(ctx, *shared, stateDir)
	} else {
		agreement, err = sqlite.Verify(ctx, stateDir)
	}
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(struct {
			audit.Report
			tables.Agreement
		}{report, agreement})
	}
	lines := []string{"The chain is intact: " + render.Count(int64(report.Records), "record") + "."}
	if _, err := os.Stat(filepath.Join(stateDir, sqlite.FileName)); shared == nil && errors.Is(err, fs.ErrNotExist) {
		lines = append(lines, "No store was checked, because there is no "+sqlite.FileName+". To check a store in PostgreSQL, give the proxy's --config.")
	} else {
		lines = append(lines, "The store in "+storeName+" agrees with it on "+render.Count(agreement.Checked, "request")+".")
	}
	if agreement.Older > 0 {
		lines = append(lines, "Not checked: "+render.Count(agreement.Older, "request")+" from before the chain began. Only an older log can vouch for those.")
	}
	if agreement.Elsewhere > 0 {
		lines = append(lines, "Not checked in full: "+render.Count(agreement.Elsewhere, "request")+" that this proxy did not finish. Run this on each proxy.")
	}
	if report.Records > 0 {
		lines = append(lines, "Keep its last hash elsewhere to vouch for all up to here: "+report.Hash)
		if !report.Anchored {
			lines = append(lines, audit.HeadFile+" is missing, so records cut from the end would not show.")
		}
	}
	return a.print(lines...)
}

// sharedStore gives the store that the config of a state directory names, or nil. A config that happens
// to be at hand may be another proxy's.
func (a *app) sharedStore(stateDir string) (*config.Upstream, error) {
	file, err := a.findConfig()
	if err != nil || !isStateDirOf(file, stateDir) {
		return nil, nil //nolint:nilerr // a proxy needs no config
	}
	return config.LoadStore(file)
}

func isStateDirOf(configFile, stateDir string) bool {
	configured, err := config.LoadStateDir(configFile)
	one, errOne := os.Stat(configured)
	other, errOther := os.Stat(stateDir)
	return errors.Join(err, errOne, errOther) == nil && os.SameFile(one, other)
}
