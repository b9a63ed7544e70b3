package catalog

import (
	"context"

	"writegate/classify"
	"writegate/classify/mysql"
	"writegate/internal/config"
)

// MySQL hides from an account the tables behind its views, so an agent's own catalog cannot prove that
// such a view only reads. The connection's account can, as a witness. Its verdict is used only when it
// clears a statement, so no refusal names what the agent may not see.

// witnessedLoader loads an agent's catalog, and the witness's from the same server.
type witnessedLoader struct {
	own, witness loader
	last         witnessed
}

func (c *Cache) addWitness(upstream config.Upstream, vouched classify.Vouched) {
	build := func(fresh *mysql.Catalog) classify.Classifier { return mysql.New(fresh, vouched) }
	c.loader = &witnessedLoader{own: c.loader, witness: newLoader(&mysqlSource{upstream: upstream, pin: &c.server}, build)}
}

func (l *witnessedLoader) load(ctx context.Context) (classify.Classifier, error) {
	own, err := l.own.load(ctx)
	if err != nil {
		return nil, err
	}
	witness, err := l.witness.load(ctx)
	absent := err != nil
	if own == nil && witness == nil && absent == l.last.absent {
		return nil, nil
	}
	if own != nil {
		l.last.Classifier = own
	}
	if witness != nil {
		l.last.witness = witness
	}
	l.last.absent = absent
	return l.last, nil
}

func (l *witnessedLoader) close() {
	l.own.close()
	l.witness.close()
}

// witnessed is an agent's classifier, which asks the witness about what it cannot see through.
type witnessed struct {
	classify.Classifier
	witness classify.Classifier
	// absent says that the witness's catalog could not be read.
	absent bool
}

// Classify implements classify.Classifier.
func (w witnessed) Classify(sql string, env classify.Env) *classify.Verdict {
	verdict := w.Classifier.Classify(sql, env)
	if verdict.Kind != classify.Unknown || w.absent {
		return verdict
	}
	if seen := w.witness.Classify(sql, env); seen.Kind <= classify.Edit && !seen.Missing && seen.Fault == nil {
		return seen
	}
	return verdict
}
