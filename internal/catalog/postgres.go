package catalog

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"writegate/classify/postgres"
)

// passwordPattern finds a password in a connection string, a list of options or a command line.
const passwordPattern = `(password|passwd|passphrase|pwd|secret\w*|token)\s*=|://[^/@]*:[^/@]*@`

// postgresSource loads the catalog of PostgreSQL.
type postgresSource struct {
	session postgresSession
	// fingerprint is that of the system tables which listed was read from.
	fingerprint string
	// listed lacks the definitions that need locks to be read; last has them filled in.
	listed, last *postgres.Catalog
	definitions  definitions
	signatures   atomic.Pointer[map[uint32]signature]
}

// signature is a function as a fast-path call names it.
type signature struct {
	OID  uint32
	Name string
	Args int
}

func (s *postgresSource) signature(oid uint32) (signature, bool) {
	if all := s.signatures.Load(); all != nil {
		found, ok := (*all)[oid]
		return found, ok
	}
	return signature{}, false
}

func (s *postgresSource) close() { s.session.close() }

// catalog reads the lists again only if the system tables have changed.
func (s *postgresSource) catalog(ctx context.Context) (*postgres.Catalog, error) {
	err := s.session.read(ctx, func() error {
		var state []struct {
			Version     int
			Fingerprint string
		}
		if err := s.session.selectInto(ctx, &state, "fingerprint"); err != nil {
			return err
		}
		passwords, err := s.passwords(ctx)
		if err != nil {
			return err
		}
		changed := s.listed == nil || state[0].Fingerprint != s.fingerprint || state[0].Version != s.listed.Version
		switch {
		case changed:
			err = s.list(ctx, state[0].Version)
			s.fingerprint = state[0].Fingerprint
		case len(s.definitions.pending) > 0:
			changed, err = true, s.definitions.retry(ctx, &s.session)
		}
		if err != nil {
			s.listed = nil
		} else if changed || passwords != s.last.Passwords {
			s.last = s.assemble(passwords)
		}
		return err
	})
	return s.last, err
}

func (s *postgresSource) passwords(ctx context.Context) (postgres.Passwords, error) {
	var found []struct {
		postgres.Passwords
		SeesSubscriptions bool
	}
	settings := "{" + strings.Join(postgres.SecretSettings(), ",") + "}"
	if err := s.session.selectInto(ctx, &found, "passwords", passwordPattern, settings); err != nil {
		return postgres.Passwords{}, err
	}
	// The server checks the right to a column before it looks at any condition.
	if found[0].SeesSubscriptions {
		var subscriptions []struct{}
		if err := s.session.selectInto(ctx, &subscriptions, "subscriptions", passwordPattern); err != nil {
			return postgres.Passwords{}, err
		}
		found[0].Subscriptions = len(subscriptions) > 0
	}
	return found[0].Passwords, nil
}

func (s *postgresSource) list(ctx context.Context, version int) error {
	listed := &postgres.Catalog{Version: version}
	var signatures []signature
	var locked []definition
	var hidden []struct{ Name string }
	for name, rows := range map[string]any{
		"functions": &listed.Functions, "operators": &listed.Operators, "relations": &listed.Relations,
		"types": &listed.Types, "casts": &listed.Casts, "signatures": &signatures, "definitions": &locked, "hidden": &hidden,
	} {
		if err := s.session.selectInto(ctx, rows, name); err != nil {
			return err
		}
	}
	isHidden := map[string]bool{}
	for _, schema := range hidden {
		isHidden[schema.Name] = true
	}
	for i := range listed.Functions {
		listed.Functions[i].Hidden = isHidden[listed.Functions[i].Schema]
	}
	for i := range listed.Operators {
		listed.Operators[i].Hidden = isHidden[listed.Operators[i].Schema]
	}
	if err := s.definitions.replace(ctx, &s.session, locked); err != nil {
		return err
	}
	byOID := make(map[uint32]signature, len(signatures))
	for _, f := range signatures {
		byOID[f.OID] = f
	}
	s.signatures.Store(&byOID)
	s.listed = listed
	return nil
}

func (s *postgresSource) assemble(passwords postgres.Passwords) *postgres.Catalog {
	whole := *s.listed
	whole.Passwords = passwords
	whole.Functions, whole.Relations = slices.Clone(whole.Functions), slices.Clone(whole.Relations)
	for i := range whole.Functions {
		if f := &whole.Functions[i]; f.Standard {
			f.Body = s.definitions.known[object{OID: f.OID, Function: true}].text
		}
	}
	for i := range whole.Relations {
		r := &whole.Relations[i]
		r.Definition = s.definitions.known[object{OID: r.OID}].text
	}
	return &whole
}
