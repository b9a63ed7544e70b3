package postgres

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/hpke"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"writegate/internal/store"
	"writegate/internal/store/tables"
)

// post carries messages between proxies. They may hold passwords and cancel keys, so each is encrypted to a
// key that never leaves its recipient.
type post struct {
	key     hpke.PrivateKey
	arrived chan struct{}
	// awaited maps the id of each open question to the channel for its answer.
	awaited sync.Map
	secret  atomic.Pointer[secret]
}

// secret is the key that the running proxies share. Each takes it from the eldest, so it outlives any one of them.
type secret struct {
	key    []byte
	cipher cipher.AEAD
	// from is the owner that it was taken from, or empty.
	from string
}

type message struct {
	ID, From string
	Kind     messageKind
	Body     []byte
}

type messageKind uint8

const (
	question messageKind = iota
	secretWanted
	answer
)

var kem = hpke.DHKEM(ecdh.X25519())

func (p *post) init() (err error) {
	p.arrived = make(chan struct{}, 1)
	if p.key, err = kem.GenerateKey(); err != nil {
		return err
	}
	return p.setSecret([]byte(rand.Text()), "")
}

func (p *post) setSecret(key []byte, from string) error {
	derived, err := hkdf.Key(sha256.New, key, nil, "cards", 32)
	if err != nil {
		return err
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return err
	}
	sealer, err := cipher.NewGCMWithRandomNonce(block)
	if err == nil {
		p.secret.Store(&secret{key, sealer, from})
	}
	return err
}

// Secret implements store.Cluster.
func (s *Store) Secret() []byte { return s.post.secret.Load().key }

func (s *Store) followSecret() {
	for pause(s.ctx, renewInterval, nil) {
		s.fetchSecret()
	}
}

// fetchSecret gives up soon, since the eldest may be dead. It is tried again.
func (s *Store) fetchSecret() {
	eldest := s.lease.eldest.Load()
	if eldest == nil || *eldest == s.owner || *eldest == s.post.secret.Load().from {
		return
	}
	ctx, done := context.WithTimeout(s.ctx, 250*time.Millisecond)
	defer done()
	if key, err := s.ask(ctx, *eldest, secretWanted, nil); err == nil && len(key) > 0 {
		_ = s.post.setSecret(key, *eldest) // any key will do for it
	}
}

// Ask implements store.Cluster.
func (s *Store) Ask(ctx context.Context, owner string, body []byte) ([]byte, error) {
	return s.ask(ctx, owner, question, body)
}

func (s *Store) ask(ctx context.Context, owner string, kind messageKind, body []byte) ([]byte, error) {
	asked, answered := message{ID: rand.Text(), From: s.owner, Kind: kind, Body: body}, make(chan []byte, 1)
	s.post.awaited.Store(asked.ID, answered)
	defer s.post.awaited.Delete(asked.ID)
	err := s.send(ctx, owner, asked)
	for err == nil {
		select {
		case body := <-answered:
			return body, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(renewInterval):
			if err = s.use(ctx, workTime, evict); err == nil {
				_, err = s.publicKey(ctx, owner)
			}
		}
	}
	return nil, err
}

func (s *Store) publicKey(ctx context.Context, owner string) (hpke.PublicKey, error) {
	keys, err := tables.Select(ctx, shared{s}, scanBytes, "SELECT public_key FROM proxies WHERE owner = ? AND NOT departed", owner)
	if err != nil {
		return nil, err
	}
	if len(keys) == 0 {
		return nil, store.ErrDeparted
	}
	return kem.NewPublicKey(keys[0])
}

func scanBytes(rows *sql.Rows) (value []byte, err error) {
	err = rows.Scan(&value)
	return value, err
}

func (s *Store) send(ctx context.Context, owner string, m message) error {
	key, err := s.publicKey(ctx, owner)
	if err != nil {
		return err
	}
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	sealed, err := hpke.Seal(key, hpke.HKDFSHA256(), hpke.AES256GCM(), nil, text)
	if err != nil {
		return err
	}
	return s.exec(ctx, "INSERT INTO messages VALUES (?1, ?2) RETURNING pg_notify('"+messagesChannel+"', ?1)", owner, sealed)
}

// collectMessages also looks without being told to, in case a notification was lost.
func (s *Store) collectMessages() {
	for pause(s.ctx, time.Second, s.post.arrived) {
		all, _ := tables.Select(s.ctx, shared{s}, scanBytes, "DELETE FROM messages WHERE recipient = ? RETURNING body", s.owner)
		for _, sealed := range all {
			var m message
			text, err := hpke.Open(s.post.key, hpke.HKDFSHA256(), hpke.AES256GCM(), nil, sealed)
			if err := errors.Join(err, json.Unmarshal(text, &m)); err != nil {
				s.log.Warn("a message from another proxy cannot be read", "error", err)
			} else if m.Kind != answer {
				s.workers.Go(func() { s.answer(m) })
			} else if answered, ok := s.post.awaited.LoadAndDelete(m.ID); ok {
				answered.(chan []byte) <- m.Body
			}
		}
	}
}

func (s *Store) answer(asked message) {
	reply := message{ID: asked.ID, Kind: answer}
	if asked.Kind == secretWanted {
		reply.Body = s.Secret()
	} else if duties := s.duties.Load(); duties != nil {
		reply.Body = duties.Answer(s.ctx, asked.Body)
	}
	if err := s.send(context.WithoutCancel(s.ctx), asked.From, reply); err != nil {
		s.log.Debug("another proxy could not be answered", "error", err)
	}
}
