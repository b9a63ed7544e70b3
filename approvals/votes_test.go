package approvals

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/activity"
)

func cardOfRows(rows int64) *Card {
	return &Card{Statements: []activity.Statement{{Impact: &activity.Impact{Rows: &rows, Exact: true}}}}
}

func votable() *Request {
	r := &Request{Card: cardOfRows(100), Terms: &Terms{Reaches: []Reach{Measurable}}}
	r.Status, r.Deadline = activity.Pending, new(time.Now().Add(time.Hour))
	r.Revise()
	return r
}

func vote(r *Request, d Decision) error {
	d, err := r.Ballot(d, 2)
	if err != nil {
		return err
	}
	return r.Vote(d, nil, 2, time.Now())
}

func TestAnyNewCountStartsTheVotesAgain(t *testing.T) {
	r := votable()
	require.NoError(t, vote(r, Decision{Operator: "ann"}))
	underWay, err := r.Ballot(Decision{Operator: "bob"}, 2)
	require.NoError(t, err)

	r.Card = cardOfRows(1)
	r.Revise()
	assert.ErrorIs(t, r.Vote(underWay, nil, 2, time.Now()), ErrStale)
	require.NoError(t, vote(r, Decision{Operator: "bob"}))
	assert.False(t, r.HasVotes(2))
	require.NoError(t, vote(r, Decision{Operator: "ann"}))
	assert.True(t, r.HasVotes(2))
}

func TestAPersonWithANewNameHasOneVote(t *testing.T) {
	r := votable()
	require.NoError(t, vote(r, Decision{Operator: "ann@example.com", Subject: "17"}))
	assert.ErrorContains(t, vote(r, Decision{Operator: "anne@example.com", Subject: "17"}), "already")
	assert.False(t, r.HasVotes(2))
}

func TestATokenAndASignInAreTwoPeopleOnlyByTheirAddresses(t *testing.T) {
	ann, annByEmail := Decision{Operator: "ann"}, Decision{Operator: "ann", Email: "ann@example.com"}
	bob, nameless := Decision{Operator: "bob@example.com", Subject: "2", Email: "bob@example.com"}, Decision{Operator: "oidc:x", Subject: "3"}
	for _, c := range []struct {
		first, second Decision
		refusal       string
	}{
		{ann, bob, "operators.ann.email"}, {bob, ann, "operators.ann.email"},
		{annByEmail, nameless, "no verified email address for oidc:x"}, {nameless, annByEmail, "no verified email address for oidc:x"},
		{annByEmail, Decision{Operator: "renamed", Email: "ann@example.com"}, "already"},
		{annByEmail, bob, ""}, {bob, nameless, ""}, {ann, Decision{Operator: "cy"}, ""},
	} {
		r := votable()
		require.NoError(t, vote(r, c.first))
		if err := vote(r, c.second); c.refusal != "" {
			assert.ErrorContains(t, err, c.refusal)
		}
		assert.Equal(t, c.refusal == "", r.HasVotes(2), c)
	}
}
