package audit

// An agent's large reads are recorded whole only within an allowance, so that they cannot rotate earlier
// reads away. At this rate they take over two hours to fill the files.
const (
	// freeLineBytes of each line are not counted.
	freeLineBytes      = 1 << 10
	allowanceBytes     = 64 << 20
	allowancePerSecond = 48 << 10
	// briefReadBytes is how much of a read's text is kept past the allowance, and as much again of its values.
	briefReadBytes = 512
)

// allowance is guarded by its stream's mutex.
type allowance struct {
	spent int64
	// second is when spent was last brought up to date.
	second int64
}

// left reports whether the agent may still have a read recorded whole.
func (a *allowance) left(second int64) bool {
	if second > a.second {
		a.spent, a.second = max(0, a.spent-(second-a.second)*allowancePerSecond), second
	}
	return a.spent < allowanceBytes
}

func (a *allowance) spend(lineBytes int) { a.spent += int64(max(0, lineBytes-freeLineBytes)) }

func (s *readStream) allowanceOf(agent string) *allowance {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.allowances[agent] == nil {
		s.allowances[agent] = &allowance{}
	}
	return s.allowances[agent]
}
