package pgwire

import (
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	_ "crypto/sha512" // for certificates signed with SHA-384 or SHA-512
	"crypto/tls"
	"crypto/x509"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/xdg-go/scram"

	"writegate/internal/engine"
)

const (
	scramPlain      = "SCRAM-SHA-256"
	scramBound      = "SCRAM-SHA-256-PLUS"
	scramIterations = 4096
)

// credential is the costly part of checking a password, kept while the password stays the same.
type credential struct {
	password string
	stored   scram.StoredCredentials
}

// authenticate runs SCRAM. A name that is no agent's goes the same way, and fails at the same step.
func (l *login) authenticate() error {
	mechanisms := []string{scramPlain}
	binding := channelBinding(l.certificate)
	if binding.IsSupported() {
		mechanisms = []string{scramBound, scramPlain}
	}
	answer, err := l.ask(&pgproto3.AuthenticationSASL{AuthMechanisms: mechanisms})
	if err != nil {
		return err
	}
	var first pgproto3.SASLInitialResponse
	if first.Decode(answer) != nil || !slices.Contains(mechanisms, first.AuthMechanism) {
		return l.refuse()
	}
	password, known := l.host.Password(l.agent)
	// libpq leaves SCRAM's own user name empty; the startup packet's is the one that counts.
	server, err := scram.SHA256.NewServer(func(string) (scram.StoredCredentials, error) {
		return l.protocol.credential(l.agent, password, known)
	})
	if err != nil {
		return err
	}
	conversation := server.NewConversation()
	if binding.IsSupported() {
		conversation = server.NewConversationWithChannelBinding(binding)
	}
	challenge, err := conversation.Step(string(first.Data))
	if err != nil {
		return l.refuse()
	}
	answer, err = l.ask(&pgproto3.AuthenticationSASLContinue{Data: []byte(challenge)})
	if err != nil {
		return err
	}
	proof, err := conversation.Step(string(answer))
	if err != nil || !conversation.Valid() || !known {
		return l.refuse()
	}
	l.greeting = encode(l.greeting, &pgproto3.AuthenticationSASLFinal{Data: []byte(proof)})
	return nil
}

func (l *login) refuse() error {
	l.host.LoginFailed(l.agent)
	return engine.Deny(engine.BadLogin, "password authentication failed for user %q; use an agent's name and password, not the database's", l.agent)
}

func (p *Protocol) credential(agent, password string, known bool) (scram.StoredCredentials, error) {
	salt := sha256.Sum256([]byte(p.saltKey + agent))
	factors := scram.KeyFactors{Salt: string(salt[:16]), Iters: scramIterations}
	if !known {
		decoy := sha256.Sum256([]byte(rand.Text()))
		return scram.StoredCredentials{KeyFactors: factors, StoredKey: decoy[:], ServerKey: decoy[:]}, nil
	}
	if kept, ok := p.credentials.Load(agent); ok && kept.(*credential).password == password {
		return kept.(*credential).stored, nil
	}
	client, err := scram.SHA256.NewClient("agent", password, "")
	if err != nil {
		// The protocol uses a password that SASLprep rejects as it is.
		client, _ = scram.SHA256.NewClientUnprepped("agent", password, "")
	}
	stored, err := client.GetStoredCredentialsWithError(factors)
	if err == nil {
		p.credentials.Store(agent, &credential{password, stored})
	}
	return stored, err
}

// channelBinding is tls-server-end-point (RFC 5929) for the proxy's certificate, where it is defined.
func channelBinding(certificate *tls.Certificate) scram.ChannelBinding {
	if certificate == nil || certificate.Leaf == nil {
		return scram.ChannelBinding{}
	}
	var algorithm crypto.Hash
	switch certificate.Leaf.SignatureAlgorithm {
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
	hash.Write(certificate.Leaf.Raw)
	return scram.ChannelBinding{Type: scram.ChannelBindingTLSServerEndpoint, Data: hash.Sum(nil)}
}
