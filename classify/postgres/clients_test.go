package postgres_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/testdb"
)

// furniture gives the describe commands and pg_dump one of everything to ask about.
const furniture = `
	CREATE TYPE mood AS ENUM ('good'); CREATE TYPE pair AS (a int); CREATE TYPE span AS RANGE (SUBTYPE = float8);
	CREATE DOMAIN positive AS int CHECK (VALUE > 0); CREATE COLLATION plain FROM "C";
	CREATE TABLE parted (id int PRIMARY KEY, m mood, twice int GENERATED ALWAYS AS (id * 2) STORED) PARTITION BY RANGE (id);
	CREATE TABLE part PARTITION OF parted DEFAULT; CREATE TABLE child (n int GENERATED ALWAYS AS IDENTITY) INHERITS (notes);
	CREATE MATERIALIZED VIEW frozen AS TABLE orders; CREATE STATISTICS both_ways ON total, status FROM orders;
	CREATE POLICY mine ON orders USING (true); ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
	CREATE TRIGGER quiet BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
	CREATE RULE never AS ON DELETE TO orders DO INSTEAD NOTHING; CREATE AGGREGATE product(int) (SFUNC = int4mul, STYPE = int);
	CREATE FOREIGN DATA WRAPPER wrapper; CREATE SERVER far FOREIGN DATA WRAPPER wrapper;
	CREATE USER MAPPING FOR PUBLIC SERVER far OPTIONS (user 'a'); CREATE FOREIGN TABLE remote (a int) SERVER far;
	CREATE PUBLICATION news FOR TABLE orders; CREATE TEXT SEARCH CONFIGURATION words (COPY = english);
	ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC; SELECT lo_from_bytea(0, 'a');
	CREATE EXTENSION citext; CREATE EXTENSION pgcrypto; CREATE EXTENSION pg_trgm`

const describeCommands = `d da dA dAc dAf dAo dAp db dc dconfig dC dd dD ddp dE des det deu dew df dfa dfn dfp dft dfw dF dFd
	dFp dFt dg di dl dL dm dn do dO dp dP dPi dPt dPn drds drg dRp dRs ds dt dT du dv dx dX dy l z lo_list`

var describedObjects = strings.Fields(`orders parted part child frozen remote paid_orders orders_pkey ticket_seq pair`)

// completions reach the queries that psql sends when Tab is pressed.
const completions = `SELECT * FROM |SELECT * FROM public.o|SELECT * FROM orders WHERE |INSERT INTO |UPDATE |UPDATE orders SET |
	DELETE FROM |TRUNCATE |COPY |ALTER TABLE |ALTER TABLE orders ALTER |ALTER TABLE orders DROP CONSTRAINT |
	ALTER TABLE orders DISABLE TRIGGER |ALTER TABLE orders DISABLE RULE |ALTER TABLE orders CLUSTER ON |
	ALTER TABLE parted DETACH PARTITION |ALTER TYPE mood RENAME VALUE |ALTER DOMAIN positive DROP CONSTRAINT |
	ALTER EXTENSION citext UPDATE TO |ALTER POLICY |ALTER POLICY mine ON |ALTER SYSTEM SET |ALTER USER MAPPING FOR |
	DROP FUNCTION |DROP FUNCTION with_tax (|DROP AGGREGATE |DROP TYPE |DROP DOMAIN |DROP INDEX |DROP VIEW |DROP SEQUENCE |
	DROP SCHEMA |DROP ROLE |DROP DATABASE |DROP TABLESPACE |DROP SERVER |DROP FOREIGN TABLE |DROP FOREIGN DATA WRAPPER |
	DROP PUBLICATION |DROP SUBSCRIPTION |DROP STATISTICS |DROP COLLATION |DROP LANGUAGE |DROP EVENT TRIGGER |
	DROP ACCESS METHOD |DROP MATERIALIZED VIEW |DROP TEXT SEARCH CONFIGURATION |DROP RULE |DROP TRIGGER |DROP EXTENSION |
	CREATE EXTENSION |CREATE DATABASE a TEMPLATE |CALL |GRANT |GRANT SELECT ON |GRANT SELECT ON orders TO |SET |SHOW |RESET |
	SET search_path TO |SET bytea_output TO |SET TIME ZONE |SET ROLE |EXECUTE |CLOSE |UNLISTEN |VACUUM |REINDEX TABLE |
	\d |\df |\dT |\dn |\c |\encoding |\sv |\dconfig `

func TestStockClientsOnlyRead(t *testing.T) {
	db := testdb.Private(t, classify.Postgres, testdb.Options{Args: []string{"--log_line_prefix=%a>"}})
	db.Exec(t, furniture)
	classifier := classifierOf(t, db)
	type command func(program string, args ...string) *exec.Cmd
	check := func(name string, least int, client func(command)) {
		client(func(program string, args ...string) *exec.Cmd {
			cmd := exec.CommandContext(t.Context(), testdb.Program(t, program), append(args, "--dbname", db.URL)...)
			cmd.Env = append(os.Environ(), "PGOPTIONS=-c log_statement=all", "PGAPPNAME="+name, "TERM=dumb",
				"INPUTRC="+os.DevNull, "PSQL_HISTORY="+os.DevNull)
			return cmd
		})
		sent, prepared := logged(t, db, name), map[string]string{}
		session := classify.Env{Prepared: func(name string) (string, bool) { body, ok := prepared[name]; return body, ok }}
		distinct := map[string]bool{}
		for _, sql := range sent {
			v := classifier.Classify(sql, session)
			distinct[sql] = true
			if assert.Equal(t, classify.Read, v.Kind, "%s %s", sql, v.Reason) && len(v.Statements) > 0 {
				assert.False(t, v.Missing, sql)
				if s := v.Statements[0]; s.Control == classify.Prepare {
					prepared[s.Name] = s.Body
				}
			}
		}
		t.Logf("%s: %d distinct texts", name, len(distinct))
		assert.GreaterOrEqual(t, len(distinct), least, name)
	}

	check("describe", 200, func(command command) {
		var script strings.Builder
		for name := range strings.FieldsSeq(describeCommands) {
			fmt.Fprintf(&script, "\\%[1]s\n\\%[1]s+\n\\%[1]s+ p*\n", name)
		}
		for _, name := range describedObjects {
			fmt.Fprintf(&script, "\\d %[1]s\n\\d+ %[1]s\n", name)
		}
		script.WriteString("\\sf with_tax\n\\sv paid_orders\n\\df with_tax numeric\n\\dFp+ default\n\\dF+ words\n\\dRp+ news\nSELECT 1 \\gdesc\n")
		psql := command("psql", "-X")
		psql.Stdin = strings.NewReader(script.String())
		require.NoError(t, psql.Run())
	})
	check("complete", 40, func(command command) { complete(t, command("psql", "-X")) })
	check("dump", 100, func(command command) {
		for _, args := range [][]string{{"--create"}, {"--inserts", "--serializable-deferrable"}, {"-Fd", "-j2", "-f", filepath.Join(t.TempDir(), "dump")}} {
			out, err := command("pg_dump", args...).CombinedOutput()
			require.NoError(t, err, "%s", out)
		}
	})
}

// complete types each line and a Tab, and then clears the line.
func complete(t *testing.T, psql *exec.Cmd) {
	terminal, err := pty.Start(psql)
	require.NoError(t, err)
	defer terminal.Close()
	screen := bufio.NewReader(terminal)
	awaitPrompt := func() {
		_, err := screen.ReadString('#')
		require.NoError(t, err)
	}
	awaitPrompt()
	for line := range strings.SplitSeq(completions, "|") {
		_, err := io.WriteString(terminal, strings.TrimLeft(line, "\n\t")+"\t\x15\n")
		require.NoError(t, err)
		_, err = screen.ReadString('\n')
		require.NoError(t, err)
		awaitPrompt()
	}
	_, err = io.WriteString(terminal, "\\q\n")
	require.NoError(t, err)
	_, _ = io.Copy(io.Discard, screen) // a closed terminal ends in an error
	require.NoError(t, psql.Wait())
}

// logged gives the texts that the server's log shows for an application.
func logged(t *testing.T, db *testdb.DB, application string) (texts []string) {
	log, err := os.ReadFile(filepath.Join(db.Server.Dir, "log"))
	require.NoError(t, err)
	for line := range strings.Lines(strings.ReplaceAll(string(log), "\n\t", "\x00")) {
		if sql, ok := strings.CutPrefix(line, application+">LOG:  statement: "); ok {
			texts = append(texts, strings.ReplaceAll(sql, "\x00", "\n"))
		}
	}
	return texts
}
