package gate

import (
	"writegate/approvals"
	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/impact"
)

// Before implements engine.Permit.
func (p *permit) Before(part, statement int, session engine.Lent) *engine.Denial {
	i := p.outline.first[part] + statement
	step := impact.Step{Part: part, Statement: statement, Count: p.bound.Holds(i)}
	if shown := p.bound.Shown[i]; shown != nil {
		step.Tied = shown.Keys
	}
	if p.keeper != nil && counted(&p.outline.steps[i]) {
		step.Keep = p.keeper.MaxRows
	}
	p.measurement = nil
	if !step.Count && step.Keep == 0 {
		p.session.known.Unmeasured()
		return nil
	}
	job := p.job
	job.Redefined = p.session.tx.definedCode() != classify.Read
	var denial *engine.Denial
	p.measurement, denial = impact.Measure(job, &p.session.known, step, session)
	return denial
}

// Wrote implements engine.Permit.
func (p *permit) Wrote(part, statement int, reply engine.Reply, session engine.Lent) *engine.Denial {
	denial := p.judge(part, statement, reply, session)
	if denial != nil && denial.Code == engine.Rejected {
		p.stopped = &p.outline.step(part, statement).slot
	}
	return denial
}

// judge measures a statement that has run, and holds it to its bound.
func (p *permit) judge(part, statement int, reply engine.Reply, session engine.Lent) *engine.Denial {
	i, measurement := p.outline.first[part]+statement, p.measurement
	p.measurement = nil
	if measurement == nil {
		return p.bound.judge(i, reply.Rows, p.undone)
	}
	measured, denial := measurement.Finish(reply, session)
	if denial != nil {
		return denial
	}
	if denial := p.bound.judge(i, measured.Rows, p.undone); denial != nil {
		return denial
	}
	if measured.Uncounted != "" && p.bound.Holds(i) {
		p.bound.passed = true
		return engine.Deny(engine.Rejected, "what the write changed could not be counted (%s), so %s. Send a simpler write, "+
			"or send this one again and ask an operator to approve it with --max-rows unlimited", measured.Uncounted, p.undone(i))
	}
	if shown := p.bound.Shown[i]; shown != nil && shown.Rows+measured.Strangers > approvals.Allowance(shown.Rows, true) {
		return engine.Deny(engine.Rejected, "the write touched %s that its card did not count, since the data has changed, so %s. "+
			"Send it again, in a new transaction if it was in one, to have it counted afresh", approvals.CountRows(measured.Strangers), p.undone(i))
	}
	p.noteDeferral(i, measured.Defers)
	if measured.Kept == nil {
		return nil
	}
	return p.keep(i, measured.Kept)
}

// outgrown denies an approved DROP or TRUNCATE whose tables hold more than its card showed.
func (a *admission) outgrown(limit *bound) (step int, _ *engine.Denial) {
	job := a.impactJob()
	for part, first := range a.outline.first {
		for statement := range a.request.Parts[part].Verdict.Statements {
			shown := limit.Shown[first+statement]
			if shown == nil || shown.Keys != nil {
				continue
			}
			if job.Classifier == nil {
				return first + statement, errUnmeasured
			}
			found := impact.Destroyed(a.ctx, job, part, statement)
			if found == nil || found.Missing {
				continue
			}
			now := approvals.ShownOf(approvals.Definition, found)
			if now != nil && now.Rows > approvals.Allowance(shown.Rows, !shown.Estimate) {
				return first + statement, engine.Deny(engine.Rejected, "the request did not run: it was approved for %s, and would now remove %s. "+
					"Send it again to ask an operator, who will see that number", approvals.CountRows(shown.Rows), approvals.CountRows(now.Rows))
			}
			if now == nil || now.Estimate && !shown.Estimate {
				return first + statement, errUnmeasured
			}
		}
	}
	return 0, nil
}

var errUnmeasured = engine.Deny(engine.Rejected,
	"the request did not run: the rows that it would remove could not be counted again. Send it again to ask an operator")
