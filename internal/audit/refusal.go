package audit

import "writegate/internal/activity"

// RecordRefusal logs a refusal that the chain is spared. It has files of its own, so that it pushes no read out.
func (t *Trail) RecordRefusal(entry *activity.Entry) {
	stored := entry.Stored()
	object, err := activity.Marshal(&stored)
	s := t.refusals
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil || !s.room(entry.Connection) {
		return
	}
	s.logged = max(s.logged, entry.Time.UnixMicro()+1)
	s.batch = s.clock.append(append(s.batch, opening...), s.logged)
	s.batch = append(append(append(s.batch, `",`...), object[1:]...), '\n')
}
