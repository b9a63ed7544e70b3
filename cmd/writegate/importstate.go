package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"writegate/internal/audit"
	"writegate/internal/config"
	"writegate/internal/operator/render"
	"writegate/internal/store/accessfile"
	"writegate/internal/store/postgres"
	"writegate/internal/store/sqlite"
)

func (a *app) importStateCommand() *cobra.Command {
	var from string
	cmd := &cobra.Command{
		Use:   "import-state [--from DIR]",
		Short: "Move a stopped proxy's rules and record into the config's store",
		Long: `Copy the modes, rules, requests and kept rows of a state directory into the store that the config
names. Its proxy must be stopped. No lock is lifted, and cards that were waiting are withdrawn.
It adds only what the store lacks, so if it is interrupted, run it again.`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, cfg, err := a.loadConfig()
			if err != nil {
				return err
			}
			if cfg.Store == nil {
				return fmt.Errorf("%s names no store; add store: postgres://... to it first", file)
			}
			done, err := importState(cmd.Context(), cfg, cmp.Or(from, cfg.StateDir))
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(done)
			}
			return a.printf("Added %s, and the mode and rules of %s. The store now has all of the state directory.",
				render.Count(done.Requests, "request"), render.Count(done.Connections, "connection"))
		},
	}
	cmd.Flags().StringVar(&from, "from", "", "the state `DIR`, if it is not the config's")
	a.jsonFlag(cmd)
	return cmd
}

func importState(ctx context.Context, cfg *config.Config, stateDir string) (done postgres.Imported, err error) {
	access, err := os.ReadFile(filepath.Join(stateDir, accessfile.FileName))
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(filepath.Join(stateDir, audit.ChainFile))
	}
	if err != nil {
		return done, fmt.Errorf("%s is not a state directory that can be read: %w", stateDir, err)
	}
	claim, err := audit.Claim(stateDir)
	if err != nil {
		return done, err
	}
	defer func() { err = errors.Join(err, claim.Close()) }()
	if err := storeOutOfReach(ctx, cfg); err != nil {
		return done, err
	}
	source, err := sqlite.OpenCopy(ctx, stateDir)
	if err != nil {
		return done, err
	}
	defer func() { err = errors.Join(err, source.Close()) }()
	return postgres.Import(ctx, *cfg.Store, source.Database, access)
}
