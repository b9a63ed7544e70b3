package faults

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/store/accessfile"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// asOnWindows adds a byte-order mark and CRLF line ends.
func asOnWindows(text string) []byte {
	return []byte("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))
}

func TestFaultFilesAsPeopleSaveThem(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		const password = "p@ss#w$rd:/?-0123456789"
		p := lab.Start(t, dialect)
		account := p.DB.Name + "_account"
		p.DB.Exec(t, fmt.Sprintf(lab.Pick(dialect,
			"CREATE USER %[1]s SUPERUSER PASSWORD '%[2]s'",
			"CREATE USER %[1]s IDENTIFIED BY '%[2]s'; GRANT ALL ON *.* TO %[1]s"), account, password))
		p.Stop(t)

		config := fmt.Sprintf("state_dir:\t%s\nconnections:\n  shop:\t# the shop\n    listen: %s \n    upstream: %s://%s:%s@%s/%s\n"+
			"agents:\n  coder:\n    password: %[5]s\n    connections: [shop]\n",
			p.StateDir, p.Addr, lab.Pick(dialect, "postgresql", "mariadb"), account, password, p.DB.Server.Addr, p.DB.Name)
		require.NoError(t, os.WriteFile(p.ConfigFile, asOnWindows(config), 0o600))
		require.NoError(t, p.Launch())
		session := lab.Connect(t, testdb.URL(dialect, lab.Agent, password, p.Addr, p.DB.Name))
		requireReads(t, session)

		// YAML forbids tabs as indentation, and the message says where one is.
		require.NoError(t, os.WriteFile(p.ConfigFile, asOnWindows(strings.Replace(config, "  coder", "\tcoder", 1)), 0o600))
		p.Hangup(t)
		assert.Regexp(t, `reload failed.*line 7.*tab`, p.Process.Log())
		requireReads(t, session)

		access := "{\n\t\"version\": 1,\n\t\"connections\": {\"shop\": {\n\t\t\"locked\": false, \"until\": \"2999-01-04 10:15:00+01:00\",\n\t\t\"mode\": \"full-access\"\n\t}}\n}\n"
		accessFile := filepath.Join(p.StateDir, accessfile.FileName)
		require.NoError(t, os.WriteFile(accessFile, asOnWindows(strings.Replace(access, `-access"`, `-access",`, 1)), 0o600))
		assert.Contains(t, session.Go(insertNote, "broken").Denied(t, engine.Locked), "cannot read its access file")
		assert.Regexp(t, `access.json is malformed: line [56]`, p.Run(t, "status"))

		require.NoError(t, os.WriteFile(accessFile, asOnWindows(access), 0o600))
		lab.Until(t, "the mended file", func() bool { return strings.Contains(p.Process.Log(), "msg=unlocked") })
		session.Exec(t, insertNote, "mended")
		assert.Equal(t, []string{"mended"}, p.Notes(t))
		for _, spelling := range []string{password, url.QueryEscape(password)} {
			assert.NotContains(t, p.Process.Log(), spelling)
		}
	})
}
