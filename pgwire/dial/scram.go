package dial

import (
	"bytes"
	"crypto"
	_ "crypto/sha256" // the hashes that certificates are signed with
	_ "crypto/sha512"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/xdg-go/scram"

	"writegate/pgwire/codec"
)

// The names of SCRAM's mechanisms, without channel binding and with it.
const (
	ScramPlain = "SCRAM-SHA-256"
	ScramBound = "SCRAM-SHA-256-PLUS"
)

const (
	msgAuthentication = 'R'
	maxScramBytes     = 4 << 10
	// maxIterations bounds the work that a server can ask for.
	maxIterations = 10_000_000
	keptAccounts  = 256
)

var errBadScram = errors.New("the server did not follow SCRAM")

// account is whom a login is for, on which server.
type account struct {
	host           string
	port           uint16
	user, password string
}

// scramKeys has the keys that were derived from a password.
type scramKeys struct {
	client *scram.Client
	// factors is the salt and the count of iterations that they are for.
	factors atomic.Pointer[string]
}

var derivedKeys, _ = lru.New[account, *scramKeys](keptAccounts)

func keysOf(a account) *scramKeys {
	if keys, ok := derivedKeys.Get(a); ok {
		return keys
	}
	keys := &scramKeys{client: ScramClient(a.password).WithMinIterations(1)}
	derivedKeys.Add(a, keys)
	return keys
}

// ScramClient prepares a password as PostgreSQL does.
func ScramClient(password string) *scram.Client {
	client, err := scram.SHA256.NewClient("", password, "")
	if err != nil {
		// The protocol uses a password that SASLprep rejects as it is.
		client, _ = scram.SHA256.NewClientUnprepped("", password, "")
	}
	return client
}

// ChannelBinding is tls-server-end-point (RFC 5929) for a server's certificate, where it is defined.
func ChannelBinding(certificate *x509.Certificate) scram.ChannelBinding {
	var algorithm crypto.Hash
	switch certificate.SignatureAlgorithm {
	case x509.SHA256WithRSA, x509.SHA256WithRSAPSS, x509.ECDSAWithSHA256:
		algorithm = crypto.SHA256
	case x509.SHA384WithRSA, x509.SHA384WithRSAPSS, x509.ECDSAWithSHA384:
		algorithm = crypto.SHA384
	case x509.SHA512WithRSA, x509.SHA512WithRSAPSS, x509.ECDSAWithSHA512:
		algorithm = crypto.SHA512
	default:
		return scram.ChannelBinding{}
	}
	hash := algorithm.New()
	hash.Write(certificate.Raw)
	return scram.ChannelBinding{Type: scram.ChannelBindingTLSServerEndpoint, Data: hash.Sum(nil)}
}

// reuseScramKeys has a login answer SCRAM with keys that an earlier one derived. The library derives
// them at each login, which is most of a login's cost to the proxy. Only the library enforces channel_binding=require.
func reuseScramKeys(login *pgconn.Config) {
	if login.ChannelBinding == "require" {
		return
	}
	who, binds := account{login.Host, login.Port, login.User, login.Password}, login.ChannelBinding != "disable"
	login.BuildFrontend = func(from io.Reader, to io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(&scramLogin{from: from, to: to, account: who, binds: binds}, to)
	}
}

// scramLogin is the server's side of a session as the library reads it. If the server opens with SCRAM,
// scramLogin holds that exchange, and the library sees only what follows.
type scramLogin struct {
	from    io.Reader
	to      io.Writer
	account account
	binds   bool

	began bool
	// unread is the start of a message that is the library's to answer.
	unread []byte
}

func (l *scramLogin) Read(p []byte) (int, error) {
	if !l.began {
		l.began = true
		if err := l.exchange(); err != nil {
			return 0, err
		}
	}
	if len(l.unread) == 0 {
		return l.from.Read(p)
	}
	n := copy(p, l.unread)
	l.unread = l.unread[n:]
	return n, nil
}

func (l *scramLogin) exchange() error {
	offer, err := l.receive(pgproto3.AuthTypeSASL)
	if offer == nil {
		return err
	}
	keys := keysOf(l.account)
	mechanism, conversation := l.choose(keys.client, strings.Split(string(offer), "\x00"))
	if conversation == nil {
		return nil
	}
	first, err := conversation.Step("")
	if err != nil {
		return err
	}
	challenge, err := l.ask(&pgproto3.SASLInitialResponse{AuthMechanism: mechanism, Data: []byte(first)}, pgproto3.AuthTypeSASLContinue)
	if challenge == nil {
		return err
	}
	if err := l.checkFactors(keys, string(challenge)); err != nil {
		return err
	}
	proof, err := conversation.Step(string(challenge))
	if err != nil {
		return fmt.Errorf("%w: %w", errBadScram, err)
	}
	signature, err := l.ask(&pgproto3.SASLResponse{Data: []byte(proof)}, pgproto3.AuthTypeSASLFinal)
	if signature == nil {
		return err
	}
	if _, err := conversation.Step(string(signature)); err != nil {
		return fmt.Errorf("the server did not prove that it knows the password: %w", err)
	}
	l.unread = nil
	return nil
}

// choose binds the exchange to the TLS channel if it can. It gives no conversation where the library must choose.
func (l *scramLogin) choose(client *scram.Client, offered []string) (string, *scram.ClientConversation) {
	secure, isTLS := l.to.(*tls.Conn)
	switch {
	case !slices.Contains(offered, ScramPlain):
		return "", nil
	case !isTLS || !l.binds:
		return ScramPlain, client.NewConversation()
	case !slices.Contains(offered, ScramBound):
		return ScramPlain, client.NewConversationAdvertisingChannelBinding()
	}
	if certificates := secure.ConnectionState().PeerCertificates; len(certificates) > 0 {
		if binding := ChannelBinding(certificates[0]); binding.IsSupported() {
			return ScramBound, client.NewConversationWithChannelBinding(binding)
		}
	}
	return "", nil
}

// checkFactors forgets keys once the salt changes, since their client would keep those of every salt.
func (l *scramLogin) checkFactors(keys *scramKeys, challenge string) error {
	_, factors, _ := strings.Cut(challenge, ",s=")
	_, count, _ := strings.Cut(factors, ",i=")
	if iterations, err := strconv.Atoi(count); err != nil || iterations > maxIterations {
		return fmt.Errorf("%w: it asks for %.20q iterations", errBadScram, count)
	}
	if !keys.factors.CompareAndSwap(nil, &factors) && *keys.factors.Load() != factors {
		derivedKeys.Remove(l.account)
	}
	return nil
}

// ask sends a step and gives the server's next. After the server's error, which the library reports, it gives neither
// a step nor an error.
func (l *scramLogin) ask(step pgproto3.FrontendMessage, answer uint32) ([]byte, error) {
	message, err := step.Encode(nil)
	if err != nil {
		return nil, err
	}
	if _, err := l.to.Write(message); err != nil {
		return nil, err
	}
	data, err := l.receive(answer)
	if data == nil && err == nil && l.unread[0] != codec.MsgError {
		return nil, errBadScram
	}
	return data, err
}

// receive gives the data of the next message, or nil if it is not the wanted step. It never reads ahead.
func (l *scramLogin) receive(wanted uint32) ([]byte, error) {
	l.unread = make([]byte, codec.HeaderBytes)
	if _, err := io.ReadFull(l.from, l.unread); err != nil {
		return nil, err
	}
	kind, size := codec.Header(l.unread)
	if kind != msgAuthentication || size < codec.HeaderBytes || size > maxScramBytes {
		return nil, nil
	}
	body := make([]byte, size-codec.HeaderBytes)
	if _, err := io.ReadFull(l.from, body); err != nil {
		return nil, err
	}
	l.unread = append(l.unread, body...)
	if data, ok := bytes.CutPrefix(body, binary.BigEndian.AppendUint32(nil, wanted)); ok {
		return data, nil
	}
	return nil, nil
}
