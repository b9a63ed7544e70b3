package mysqlwire

import (
	"writegate/classify"
	"writegate/internal/engine"
	"writegate/mysqlwire/guard"
)

// ask serves a request that the gate must decide on, together with the rest of its batch.
func (s *session) ask(first request) error {
	batch, claimed := s.gather(first)
	defer s.gate.Memory.Give(claimed)
	permit, err := s.askGate(batch)
	if permit == nil && err == nil {
		return s.runRead(&batch[0])
	}

	// Each command has a reply of its own. A database error fails one; a denial fails the rest as well.
	var total engine.Result
	for i := range batch {
		if failure, refused := guard.Failure(err); i > 0 && refused {
			s.fail(failure)
		} else if i > 0 && err != nil {
			break
		}
		if i > 0 {
			s.toClient.Seq = 1
			s.gate.SetPhase(engine.Running)
		}
		if r := &batch[i]; err == nil {
			err = s.run(r)
			total.Add(r.outcome)
		}
	}
	if permit != nil {
		permit.Finish(total)
	}
	return err
}

// askGate asks the gate, and waits while the batch is held. With neither a permit nor an error, it is a read.
func (s *session) askGate(batch []request) (engine.Permit, error) {
	asked := s.describe(&batch[0])
	for i := 1; i < len(batch); i++ {
		asked.Parts = append(asked.Parts, s.part(&batch[i]))
	}
	if denial := s.cancelled(); denial != nil {
		s.gate.Refuse(asked, denial)
		return nil, denial
	}
	view := &preview{session: s, batch: batch}
	asked.Database = view
	answer := s.gate.Decide(s.ctx, asked)
	held := answer.Action == engine.Hold
	if held {
		answer = answer.Held.Wait()
	}
	permit, denial := answer.Permit, answer.Denial
	if batch[0].joins() && (held || permit != nil) {
		s.protocol.unattended.Store(!held)
	}
	if err := view.close(); err != nil {
		if permit != nil {
			permit.Finish(engine.Result{Error: "the session ended before the request was sent"})
		}
		if denial != nil {
			failure, _ := guard.Failure(denial)
			// The denial does not wait for the database session to end.
			s.fail(failure)
			_ = s.flush(false)
			s.toClient.Seq = 0
		}
		return nil, err
	}
	if denial != nil {
		return nil, denial
	}
	for i := range batch {
		r, part := &batch[i], &asked.Parts[i]
		r.permit, r.part, r.uploads = permit, i, r.has(classify.Upload)
		r.verdict, r.edited = part.Verdict, part.Edited
		if r.edited {
			r.sql = []byte(part.SQL)
		}
	}
	return permit, nil
}
