// Command writegate runs the proxy, and is the operators' command line. Each verb is a file.
package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"writegate/internal/operator/control"
	"writegate/internal/visible"
)

func main() {
	os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run carries out a command line. Its exit status is 1 for a failure and 2 for misuse.
func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	fmt.Fprintln(stderr, "writegate:", visible.Text(strings.TrimSpace(err.Error())))
	if _, misused := errors.AsType[misuse](err); misused || !a.started {
		fmt.Fprintf(stderr, "Usage: %s\nSee '%s --help'.\n", cmd.UseLine(), cmd.CommandPath())
		return 2
	}
	if hint := hintFor(err); hint != "" {
		fmt.Fprintln(stderr, hint)
	}
	return 1
}

func (a *app) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "writegate COMMAND",
		Short: "A proxy between AI agents and a database: reads happen, writes wait",
		Long: `writegate sits between agents and a PostgreSQL or MySQL database. Reads happen. Writes
are refused while a connection is locked, and wait for an operator once the lock is lifted.

To try it:  writegate serve --upstream postgres://user:password@host/database`,
		Version:          version(),
		SilenceErrors:    true,
		SilenceUsage:     true,
		PersistentPreRun: func(*cobra.Command, []string) { a.started = true },
	}
	root.PersistentFlags().StringVar(&a.configFile, "config", "", "the config `FILE` (or WRITEGATE_CONFIG; default "+localConfig+", then "+systemConfig+")")
	root.PersistentFlags().StringVar(&a.socket, "socket", "", "the `PATH` of the proxy's control socket (or WRITEGATE_SOCKET; default from the config)")
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Running the proxy:", a.serveCommand(), a.initCommand(), a.checkCommand(), a.importStateCommand())
	group("Locks:", a.statusCommand(), a.unlockCommand(), a.lockCommand(), a.revokeCommand(), a.modeCommand(), a.allowCommand())
	group("Held writes:", a.watchCommand(), a.pendingCommand(), a.showCommand(), a.approveCommand(), a.rejectCommand(), a.undoCommand())
	group("Looking:", a.activityCommand(), a.sessionsCommand(), a.classifyCommand())
	group("For agents:", a.mcpCommand(), a.requestCommand())
	root.AddCommand(a.versionCommand())
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	// Left to cobra, an unknown shell would get the help as its script, and success.
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Args = cobra.ArbitraryArgs
		completion.RunE = func(*cobra.Command, []string) error { return misusef("name a shell: bash, zsh, fish or powershell") }
	}
	return root
}

// misuse is a mistake in the command line, which gets a reminder of its form.
type misuse struct{ error }

func misusef(format string, args ...any) error { return misuse{fmt.Errorf(format, args...)} }

// takes requires one argument, not empty, for each description.
func takes(what ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) > len(what) {
			return misusef("unexpected argument %q", args[len(what)])
		}
		for i := range what {
			if i >= len(args) || args[i] == "" {
				return misusef("missing %s", what[i])
			}
		}
		return nil
	}
}

func hintFor(err error) string {
	refusal, refused := errors.AsType[*control.Error](err)
	switch {
	case refused && refusal.Status == http.StatusUnauthorized:
		return "Set WRITEGATE_TOKEN to the token that 'init' or 'serve --upstream' printed, or unset it to be asked."
	case errors.Is(err, fs.ErrPermission):
		return "Only the proxy's user can open its socket and its files. Run this command as that user, with sudo -u for one."
	case errors.Is(err, control.ErrUnreachable):
		return "Is 'writegate serve' running? If it runs elsewhere, give --config, --socket, WRITEGATE_SOCKET or WRITEGATE_URL."
	default:
		return ""
	}
}
