package dial

import (
	"net"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/config"
	"writegate/internal/testdb"
)

func TestLoginsShareScramKeysUntilTheSaltChanges(t *testing.T) {
	db := testdb.Private(t, classify.Postgres, testdb.Options{TLS: true})
	u, err := config.ParseUpstream(db.URL)
	require.NoError(t, err)
	logIn := func(params map[string]string) *scramKeys {
		u.Params = params
		session, err := Connect(t.Context(), u, Options{})
		require.NoError(t, err, "%v", params)
		session.Leave(t.Context())
		keys, _ := derivedKeys.Peek(account{u.Host, uint16(u.Port), u.User, u.Password})
		return keys
	}
	plain := map[string]string{"sslmode": "disable"}
	first := logIn(plain)
	require.NotNil(t, first.factors.Load())
	for _, binding := range []string{"prefer", "disable", "require"} {
		assert.Same(t, first, logIn(map[string]string{"sslmode": "require", "channel_binding": binding}))
	}

	db.Exec(t, "ALTER ROLE CURRENT_USER PASSWORD '"+u.Password+"'")
	assert.Nil(t, logIn(plain))

	// SASLprep maps the first of these, and rejects the second.
	for _, password := range []string{"I\u00adX \u2168", "tab\t\u00e9"} {
		db.Exec(t, "CREATE ROLE other LOGIN PASSWORD '"+password+"'")
		u.User, u.Password = "other", password
		assert.NotNil(t, logIn(plain))
		db.Exec(t, "DROP ROLE other")
	}

	db.Exec(t, "CREATE ROLE other LOGIN PASSWORD 'new'")
	_, err = Connect(t.Context(), u, Options{})
	var refusal *pgconn.PgError
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, "28P01", refusal.Code)
}

func TestAServerMustFinishScram(t *testing.T) {
	for name, c := range map[string]struct {
		iterations string
		last       pgproto3.BackendMessage
		want       string
	}{
		"no signature":    {"16", &pgproto3.AuthenticationOk{}, "did not follow SCRAM"},
		"wrong signature": {"16", &pgproto3.AuthenticationSASLFinal{Data: []byte("v=AAAA")}, "did not prove"},
		"asks for more":   {"16", &pgproto3.AuthenticationCleartextPassword{}, "did not follow SCRAM"},
		"endless work":    {"2000000000", &pgproto3.AuthenticationOk{}, "iterations"},
	} {
		t.Run(name, func(t *testing.T) {
			ours, theirs := net.Pipe()
			defer ours.Close()
			go func() {
				defer theirs.Close()
				server := pgproto3.NewBackend(theirs, theirs)
				ask := func(message pgproto3.BackendMessage, step uint32) pgproto3.FrontendMessage {
					server.Send(message)
					_, _ = server.Flush(), server.SetAuthType(step)
					answer, _ := server.Receive()
					return answer
				}
				first, ok := ask(&pgproto3.AuthenticationSASL{AuthMechanisms: []string{ScramPlain}}, pgproto3.AuthTypeSASL).(*pgproto3.SASLInitialResponse)
				if !ok {
					return
				}
				_, nonce, _ := strings.Cut(string(first.Data), ",r=")
				ask(&pgproto3.AuthenticationSASLContinue{Data: []byte("r=" + nonce + "more,s=c2FsdA==,i=" + c.iterations)}, pgproto3.AuthTypeSASLContinue)
				ask(c.last, pgproto3.AuthTypeOk)
			}()
			_, err := (&scramLogin{from: ours, to: ours, account: account{password: "secret"}}).Read(make([]byte, 64))
			assert.ErrorContains(t, err, c.want)
		})
	}
}

func TestIdentityHasTheDatabasesOID(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	u, err := config.ParseUpstream(db.URL)
	require.NoError(t, err)
	session, err := Connect(t.Context(), u, Options{})
	require.NoError(t, err)
	defer session.Leave(t.Context())
	assert.Equal(t, db.Value(t, `SELECT oid || '/' || encode(timestamptz_send(pg_postmaster_start_time()), 'hex')
		FROM pg_database WHERE datname = current_database()`), session.Server)
}
