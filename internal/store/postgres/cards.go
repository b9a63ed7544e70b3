package postgres

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"

	"writegate/approvals"
	"writegate/internal/impact/capture"
	"writegate/internal/store/tables"
)

// storedCard is a card with the version of its request that wrote it.
type storedCard struct {
	card    *approvals.Card
	version int64
}

// A stored card starts with a byte that says whether it is encrypted.
const (
	plainCard  = 'p'
	sealedCard = 's'
)

// cardBody is a card with the fields that its own JSON leaves out.
type cardBody struct {
	Card     *approvals.Card
	Impacts  []hiddenImpact
	Previews []hiddenPreview
}

type hiddenImpact struct {
	Keys    capture.Keys
	Missing bool
}

type hiddenPreview struct{ Operator, SQL string }

// encodeCard encrypts a card that may hold a password. An edit that was only previewed has not been searched for one.
func (s *Store) encodeCard(request *approvals.Request) ([]byte, error) {
	card := request.Card
	body := cardBody{Card: card, Impacts: make([]hiddenImpact, len(card.Statements))}
	for i, statement := range card.Statements {
		if found := statement.Impact; found != nil {
			body.Impacts[i] = hiddenImpact{found.Keys, found.Missing}
		}
	}
	for _, preview := range card.Previews {
		body.Previews = append(body.Previews, hiddenPreview{preview.Operator, preview.SQL})
	}
	text, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	if request.Volatile || len(card.Previews) > 0 {
		return s.post.secret.Load().cipher.Seal([]byte{sealedCard}, nil, text, []byte(request.ID)), nil
	}
	return append([]byte{plainCard}, text...), nil
}

// decodeCard gives nil for a card that was encrypted by proxies that have all stopped since.
func (s *Store) decodeCard(id string, stored []byte) (_ *approvals.Card, err error) {
	if len(stored) == 0 {
		return nil, nil
	}
	text := stored[1:]
	if stored[0] == sealedCard {
		if text, err = s.post.secret.Load().cipher.Open(nil, nil, text, []byte(id)); err != nil {
			return nil, nil //nolint:nilerr // the record stands in for the card
		}
	}
	var body cardBody
	if err := json.Unmarshal(text, &body); err != nil {
		return nil, err
	}
	card := body.Card
	if card == nil || len(body.Impacts) != len(card.Statements) || len(body.Previews) != len(card.Previews) {
		return nil, errors.New("a stored card is damaged")
	}
	for i, hidden := range body.Impacts {
		if found := card.Statements[i].Impact; found != nil {
			found.Keys, found.Missing = hidden.Keys, hidden.Missing
		}
	}
	for i, hidden := range body.Previews {
		card.Previews[i].Operator, card.Previews[i].SQL = hidden.Operator, hidden.SQL
	}
	return card, nil
}

// writeCard stores a request's card, unless it is the one that was stored at version had.
func (s *Store) writeCard(ctx context.Context, tx tables.Querier, head *approvals.Request, had int64) (card storedCard, err error) {
	var body []byte
	if head.Card != nil {
		if known, _ := s.cards.Get(head.ID); known == (storedCard{head.Card, had}) {
			return known, nil
		}
		card = storedCard{head.Card, head.Version + 1}
		if body, err = s.encodeCard(head); err != nil {
			return card, err
		}
	}
	if card.version != had {
		_, err = tx.ExecContext(ctx, "UPDATE requests SET card = ?, card_version = ? WHERE id = ?", body, card.version, head.ID)
	}
	return card, err
}

// heads gives requests with their cards. It starts again if a card has changed since its request was read.
func (s *Store) heads(ctx context.Context, q tables.Querier, condition string, args ...any) ([]*approvals.Request, error) {
	for {
		var cardVersions []int64
		heads, err := tables.Collect(ctx, q, func(rows *sql.Rows) (*approvals.Request, error) {
			var head approvals.Request
			var body sql.RawBytes
			cardVersions = append(cardVersions, 0)
			if err := rows.Scan(&head.Version, &body, &cardVersions[len(cardVersions)-1]); err != nil {
				return nil, err
			}
			return &head, json.Unmarshal(body, &head)
		}, "SELECT version, body, card_version FROM requests WHERE "+condition, args...)
		for i := 0; i < len(heads) && err == nil; i++ {
			heads[i].Card, err = s.card(ctx, q, heads[i].ID, cardVersions[i])
		}
		if !errors.Is(err, sql.ErrNoRows) {
			return heads, err
		}
	}
}

func (s *Store) card(ctx context.Context, q tables.Querier, id string, version int64) (*approvals.Card, error) {
	if version == 0 {
		s.cards.Remove(id)
		return nil, nil
	}
	if known, _ := s.cards.Get(id); known.version == version {
		return known.card, nil
	}
	var stored []byte
	if err := q.QueryRowContext(ctx, "SELECT card FROM requests WHERE id = ? AND card_version = ?", id, version).Scan(&stored); err != nil {
		return nil, err
	}
	card, err := s.decodeCard(id, stored)
	if card != nil {
		s.cards.Add(id, storedCard{card, version})
	}
	return card, err
}
