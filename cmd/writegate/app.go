package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"writegate/internal/operator/control"
	"writegate/internal/operator/render"
	"writegate/internal/operator/roles"
)

// app is what the verbs share: the global flags, and the terminal.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	configFile, socket string
	json               bool
	// typedToken is the token that was asked for at the terminal.
	typedToken string
	// started is set once the command line has been accepted.
	started bool
}

// connect makes a client of the proxy that the flags or the environment name.
func (a *app) connect() (*control.Client, error) {
	token := cmp.Or(os.Getenv("WRITEGATE_TOKEN"), a.typedToken)
	if address := a.remote(); address != "" {
		client, err := control.NewRemoteClient(address, os.Getenv("WRITEGATE_CA"), token)
		if err != nil {
			return nil, fmt.Errorf("WRITEGATE_URL: %w", err)
		}
		return client, nil
	}
	socket, err := a.findSocket()
	if err != nil {
		return nil, err
	}
	return control.NewClient(socket, token), nil
}

// client connects with whatever token is in the environment, so that the log can name the operator. A proxy
// on another machine needs one.
func (a *app) client() (*control.Client, error) {
	if a.remote() != "" {
		return a.clientWithToken(context.Background())
	}
	return a.connect()
}

// clientWithToken asks for a token if there is none yet.
func (a *app) clientWithToken(ctx context.Context) (*control.Client, error) {
	client, err := a.connect()
	if err != nil || os.Getenv("WRITEGATE_TOKEN") != "" || a.typedToken != "" {
		return client, err
	}
	// Nobody should type a secret only to learn that the proxy is down.
	_, err = client.Operator(ctx)
	if refusal, ok := errors.AsType[*control.Error](err); err != nil && (!ok || refusal.Status != http.StatusUnauthorized) {
		return nil, err
	}
	if a.typedToken, err = a.askToken(); err != nil {
		return nil, err
	}
	return a.connect()
}

// operatorClient connects as an operator.
func (a *app) operatorClient(ctx context.Context) (client *control.Client, operator roles.Operator, err error) {
	if client, err = a.clientWithToken(ctx); err == nil {
		operator, err = client.Operator(ctx)
	}
	return client, operator, err
}

// terminalFile gives the file behind a stream, if that is a terminal.
func terminalFile(stream any) (*os.File, bool) {
	file, ok := stream.(*os.File)
	return file, ok && term.IsTerminal(int(file.Fd()))
}

func (a *app) askToken() (string, error) {
	keyboard, ok := terminalFile(a.stdin)
	if !ok {
		return "", errors.New("this needs an operator's token, and there is no terminal to ask on; set WRITEGATE_TOKEN")
	}
	fmt.Fprint(a.stderr, "Operator token: ")
	token, err := term.ReadPassword(int(keyboard.Fd()))
	fmt.Fprintln(a.stderr)
	return string(token), err
}

// confirm asks a question at the terminal. Any answer but yes is an error.
func (a *app) confirm(question string) error {
	keyboard, ok := terminalFile(a.stdin)
	if !ok {
		return errors.New("nothing was changed: there is no terminal to confirm on; add --yes to go ahead")
	}
	fmt.Fprintf(a.stderr, "%s [y/N] ", question)
	answer, _ := bufio.NewReader(keyboard).ReadString('\n')
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

// readSQL gives an argument as it is, standard input for "-", or a file's text for "@FILE".
func (a *app) readSQL(argument string) (string, error) {
	text := []byte(argument)
	var err error
	if argument == "-" {
		text, err = io.ReadAll(a.stdin)
	} else if path, ok := strings.CutPrefix(argument, "@"); ok {
		text, err = os.ReadFile(path)
	}
	if err != nil {
		return "", err
	}
	if !utf8.Valid(text) {
		return "", errors.New("the SQL is not UTF-8")
	}
	return strings.TrimPrefix(string(text), "\ufeff"), nil
}

func (a *app) jsonFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON, for scripts")
}

func (a *app) terminal() render.Terminal { return render.For(a.stdout) }

// print writes lines that are already safe to show.
func (a *app) print(lines ...string) error { return writeLines(a.stdout, lines) }

// printf writes one line, in which any text may be untrusted.
func (a *app) printf(format string, args ...any) error {
	return a.print(render.Terminal{}.Hang("", render.Plain, fmt.Sprintf(format, args...))...)
}

func writeLines(w io.Writer, lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	_, err := io.WriteString(w, strings.Join(lines, "\n")+"\n")
	return err
}

// printJSON writes a value on one line.
func (a *app) printJSON(value any) error {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(a.stdout, render.JSON(line.String()))
	return err
}

// untilStopped gives a context that SIGINT or SIGTERM ends. A second signal kills the process.
func untilStopped(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
