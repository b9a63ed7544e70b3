package config

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"strings"
	"time"

	"gopkg.in/yaml.v3"
)

const (
	maxPasswordBytes    = 16 << 10
	passwordCommandTime = 8 * time.Second
)

// Account is an agent's own login to a connection's database.
type Account struct {
	User, Password string
	PasswordSource PasswordSource
}

// As gives the same database with another login.
func (u Upstream) As(a Account) Upstream {
	u.User, u.Password, u.PasswordSource = a.User, a.Password, a.PasswordSource
	u.Logins = nil
	return u
}

// PasswordSource is where a password is read at each login. At most one of File and Command is set.
type PasswordSource struct {
	File string
	// Command is a program and its arguments. It runs in Dir.
	Command []string
	Dir     string
}

func (p PasswordSource) given() bool { return p.File != "" || len(p.Command) > 0 }

// read gives today's password. Its errors never repeat what the file or the command holds.
func (p PasswordSource) read(ctx context.Context) (string, error) {
	key, read := "password_file", p.readFile
	if p.File == "" {
		key, read = "password_command", p.run
	}
	var text firstBytes
	if err := read(ctx, &text); err != nil {
		return "", fmt.Errorf("%s failed: %w", key, err)
	}
	password := bytes.TrimRight(text, "\r\n")
	if len(password) == 0 || len(text) > maxPasswordBytes || bytes.ContainsAny(password, "\x00\r\n") {
		return "", fmt.Errorf("%s must give one line of up to %d KB", key, maxPasswordBytes>>10)
	}
	return string(password), nil
}

func (p PasswordSource) readFile(_ context.Context, into io.Writer) error {
	if info, err := os.Stat(p.File); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", p.File)
	}
	file, err := os.Open(p.File)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(into, io.LimitReader(file, maxPasswordBytes+1))
	return err
}

func (p PasswordSource) run(ctx context.Context, into io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, passwordCommandTime)
	defer cancel()
	command := exec.CommandContext(ctx, p.Command[0], p.Command[1:]...)
	command.Dir, command.Stdout, command.WaitDelay = p.Dir, into, time.Second
	err := command.Run()
	if err != nil && ctx.Err() != nil {
		return errors.New("it did not finish in time")
	}
	return err
}

// firstBytes keeps just enough of what is written to tell that it is too long for a password.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), maxPasswordBytes+1-len(*b))]...)
	return len(p), nil
}

// withPasswordSource adds the keys that name a password's source to a section's own.
func (d *decoder) withPasswordSource(p *PasswordSource, own fields) fields {
	all := fields{
		"password_file": func(v value) { p.File = d.path(v) },
		"password_command": func(v value) {
			p.Dir = d.dir
			if v.Kind != yaml.SequenceNode {
				p.Command = []string{"/bin/sh", "-c", d.text(v)}
			} else if p.Command = list(d, v, d.text); len(p.Command) == 0 {
				d.fail(v, "needs a program to run")
			}
		},
	}
	maps.Copy(all, own)
	return all
}

func (d *decoder) onePassword(v value, password string, p PasswordSource) {
	if password != "" && p.given() || p.File != "" && len(p.Command) > 0 {
		d.fail(v, "has more than one of a password, password_file and password_command; keep one")
	}
}

func (d *decoder) accounts(v value, agent *Agent) map[string]Account {
	accounts := map[string]Account{}
	d.pairs(v, func(connection string, v value) {
		var a Account
		d.fields(v, d.withPasswordSource(&a.PasswordSource, fields{
			"user":     func(v value) { a.User = d.text(v) },
			"password": func(v value) { a.Password = d.text(v) },
		}), "user")
		d.onePassword(v, a.Password, a.PasswordSource)
		d.afterwards(func() {
			// A misspelt name would leave the agent on the connection's own account.
			if !agent.MayUse(connection) {
				d.fail(v, "is not one of the agent's connections, which are %s", strings.Join(agent.Connections, ", "))
			}
		})
		accounts[connection] = a
	})
	return accounts
}

func (c *Config) addAccount(connection, agent string, account Account) {
	settings, ok := c.Connections[connection]
	if !ok {
		return
	}
	if settings.Accounts == nil {
		settings.Accounts = map[string]Account{}
	}
	settings.Accounts[agent] = account
	c.Connections[connection] = settings
}
