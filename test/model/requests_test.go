package model

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"writegate/classify"
)

// verb is what a statement does to its transaction.
type verb string

const (
	writes     verb = "write"
	reads      verb = "SELECT count(*) FROM stock"
	begin      verb = "BEGIN"
	commit     verb = "COMMIT"
	rollback   verb = "ROLLBACK"
	savepoint  verb = "SAVEPOINT"
	rollbackTo verb = "ROLLBACK TO SAVEPOINT"
	release    verb = "RELEASE SAVEPOINT"
)

type statement struct {
	verb      verb
	savepoint string
	write     *write
}

// sql spells the statement. A placeholder, if given, takes the place of a write's number.
func (s statement) sql(placeholder string) string {
	switch {
	case s.write == nil:
		return strings.TrimSpace(string(s.verb) + " " + s.savepoint)
	case placeholder == "":
		placeholder = strconv.Itoa(s.write.number)
	}
	return fmt.Sprintf(s.write.sql, placeholder)
}

// batch is statements that the server runs until one fails: a text, or what comes before a Sync.
type batch []statement

func (b batch) String() string {
	texts := make([]string, len(b))
	for i, s := range b {
		texts[i] = s.sql("")
	}
	return strings.Join(texts, "; ")
}

func (b batch) writes() (all []*write) {
	for _, s := range b {
		if s.write != nil {
			all = append(all, s.write)
		}
	}
	return all
}

// form is how a request travels.
type form string

const (
	asText     form = "text"
	asPrepared form = "prepared"
	// asPipeline sends every batch before it reads a reply.
	asPipeline form = "pipeline"
)

type request struct {
	form    form
	batches []batch
}

func (r request) writes() []*write { return slices.Concat(r.batches...).writes() }

// weighted picks one of the choices, each in proportion to its weight.
func weighted[T any](random *rand.Rand, choices []T, weight func(T) int) T {
	total := 0
	for _, choice := range choices {
		total += weight(choice)
	}
	left := random.IntN(total)
	for _, choice := range choices {
		if left -= weight(choice); left < 0 {
			return choice
		}
	}
	panic("the weights changed")
}

func (h *history) newWrite() statement {
	kind := weighted(h.random, writeKinds, func(k writeKind) int {
		if k.only != "" && k.only != h.dialect {
			return 0
		}
		return k.weight
	})
	w := &write{writeKind: kind, number: firstNumber + len(h.writes), belief: unanswered}
	h.writes = append(h.writes, w)
	return statement{verb: writes, write: w}
}

// newStatement mostly makes one that suits the transaction, and updates that as if it succeeded.
func (h *history) newStatement(inBlock *bool, savepoints *[]string) statement {
	weights := map[verb]int{writes: 20, reads: 2, begin: 16, commit: 1}
	if *inBlock {
		weights = map[verb]int{writes: 20, reads: 3, begin: 1, commit: 8, rollback: 3, savepoint: 8}
		if len(*savepoints) > 0 {
			weights[rollbackTo], weights[release] = 10, 3
		}
	}
	verbs := []verb{writes, reads, begin, commit, rollback, savepoint, rollbackTo, release}
	s := statement{verb: weighted(h.random, verbs, func(v verb) int { return weights[v] })}
	switch s.verb {
	case writes:
		return h.newWrite()
	case begin:
		*inBlock = true
	case commit, rollback:
		*inBlock, *savepoints = false, nil
	case savepoint:
		s.savepoint = []string{"a", "b", "c"}[h.random.IntN(3)]
		*savepoints = append(*savepoints, s.savepoint)
	case rollbackTo, release:
		s.savepoint = (*savepoints)[h.random.IntN(len(*savepoints))]
	case reads:
	}
	return s
}

func (h *history) newRequest(tx *transaction) request {
	inBlock, savepoints := tx.inBlock, tx.savepointNames()
	newBatch := func(length int) (b batch) {
		for range length {
			b = append(b, h.newStatement(&inBlock, &savepoints))
		}
		return b
	}
	switch roll := h.random.IntN(100); {
	case tx.troubled && roll < 60:
		return request{asText, []batch{{{verb: []verb{rollback, commit}[roll%2]}}}}
	case roll < 35:
		return request{asText, []batch{newBatch(1)}}
	case roll < 50:
		return request{asPrepared, []batch{newBatch(1)}}
	case roll < 82:
		return request{asText, []batch{newBatch(2 + h.random.IntN(5))}}
	}
	pipeline := request{form: asPipeline}
	if h.dialect == classify.MySQL {
		for range 2 + h.random.IntN(3) {
			pipeline.batches = append(pipeline.batches, batch{h.newWrite()})
		}
		return pipeline
	}
	for range 1 + h.random.IntN(2) {
		pipeline.batches = append(pipeline.batches, newBatch(2+h.random.IntN(2)))
	}
	return pipeline
}
