package pgwire

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/xdg-go/scram"

	"writegate/internal/engine"
	"writegate/pgwire/dial"
)

const scramIterations = 4096

// credential is the costly part of checking a password, kept while the password stays the same.
type credential struct {
	password string
	stored   scram.StoredCredentials
}

// authenticate runs SCRAM. A name that is no agent's goes the same way, and fails at the same step.
func (l *login) authenticate() error {
	mechanisms := []string{dial.ScramPlain}
	binding := channelBinding(l.certificate)
	if binding.IsSupported() {
		mechanisms = []string{dial.ScramBound, dial.ScramPlain}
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
	stored, err := dial.ScramClient(password).GetStoredCredentialsWithError(factors)
	if err == nil {
		p.credentials.Store(agent, &credential{password, stored})
	}
	return stored, err
}

// channelBinding is for the proxy's own certificate, which is nil without TLS.
func channelBinding(certificate *tls.Certificate) scram.ChannelBinding {
	if certificate == nil || certificate.Leaf == nil {
		return scram.ChannelBinding{}
	}
	return dial.ChannelBinding(certificate.Leaf)
}
