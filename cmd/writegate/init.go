package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"writegate/internal/config"
)

// standIn lets a config be checked whose own upstream will come from the environment.
const standIn = "postgres://user@localhost/DATABASE"

func (a *app) initCommand() *cobra.Command {
	var flags starterFlags
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a config with fresh secrets",
		Long: `Write a config with fresh secrets to --config, or to ` + localConfig + ` here, and show the
operator's token once. Without --upstream, the config reads the database's URL from DATABASE_URL.`,
		Args: takes(),
		RunE: func(*cobra.Command, []string) error { return a.initConfig(&flags) },
	}
	cmd.Flags().AddFlagSet(flags.flags())
	return cmd
}

func (a *app) initConfig(flags *starterFlags) error {
	defaults, err := config.NewStarter(flags.Upstream)
	if err != nil {
		return fmt.Errorf("--upstream: %w", err)
	}
	starter := flags.over(defaults)
	trial := starter
	trial.Upstream = cmp.Or(starter.Upstream, standIn)
	cfg, err := trial.Config()
	if err != nil {
		return err
	}
	path := cmp.Or(a.configFile, os.Getenv("WRITEGATE_CONFIG"), localConfig)
	if err := writeNew(path, starter.Text()); err != nil {
		return err
	}

	notes := []string{"Save the token now: it is stored nowhere. Commands read it from WRITEGATE_TOKEN, or ask."}
	next := "Next: "
	if starter.Upstream == "" {
		notes = append(notes, "In the DSN, replace DATABASE with the database's name, and postgres with mysql for MySQL.")
		next += "set DATABASE_URL to the database's URL, then "
	}
	var configFlag string
	if path != localConfig {
		configFlag = " --config " + path
	}
	return errors.Join(
		a.printf("Wrote %s. It holds the agent's password, so keep it from agents.", path),
		a.print("", a.copyable("Agent's DSN", agentDSN(trial, cfg, starter.Listen)), a.copyable("Operator's token", starter.Token), ""),
		a.print(notes...),
		a.printf("%srun 'writegate check%s' and 'writegate serve%[2]s'.", next, configFlag),
	)
}

// writeNew makes a private file. It never replaces one, nor leaves half of one.
func writeNew(path string, text []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already, and was left as it is; name another file with --config", path)
	}
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}
