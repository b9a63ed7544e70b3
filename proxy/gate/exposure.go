package gate

import (
	"regexp"

	"writegate/classify"
)

// A server shows the text of a running statement to every session of its account, and agents share
// one. So while a statement with an account's password runs, the views that show such texts are refused.

var statementViews = regexp.MustCompile(`(?i)pg_stat_(get_(backend_)?)?activity|processlist|innodb_trx|innodb\s+status|` +
	`events_statements|performance_schema\W+threads|sys\W+(x\$)?(session|innodb_lock_waits)`)

var passwordRunning = &classify.Fault{
	Cause:   classify.Forbidden,
	Message: "other sessions' statements cannot be read while one that holds a password is running; try again in a moment",
}

// withoutExposure refuses a read that could show a password which another session is sending.
func (s *Session) withoutExposure(verdict *classify.Verdict, sql []byte) *classify.Verdict {
	if s.connection.runningPasswords.Load() == 0 || verdict.Kind != classify.Read {
		return verdict
	}
	shows := statementViews.Match(sql)
	for i := range verdict.Statements {
		shows = shows || statementViews.MatchString(verdict.Statements[i].Body)
	}
	if !shows {
		return verdict
	}
	return &classify.Verdict{Kind: classify.Admin, Reason: "is refused", Fault: passwordRunning, Masked: verdict.Masked, Secrets: verdict.Secrets}
}

// exposureBit is the part of a session's generation that has its prepared statements judged again.
func (c *Connection) exposureBit() uint64 { return uint64(min(c.runningPasswords.Load(), 1)) << 59 }

// countPasswords notes that a permitted request begins (1) or has ended (-1).
func (c *Connection) countPasswords(o *outline, change int64) {
	if o.any(func(s *step) bool { return s.part.Verdict.Masked != "" }) {
		c.runningPasswords.Add(change)
	}
}
