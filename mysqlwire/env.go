package mysqlwire

import (
	"cmp"
	"fmt"

	"writegate/classify"
	mysqlclass "writegate/classify/mysql"
	"writegate/internal/engine"
)

// settings are a session's, as the server spells them.
type settings struct {
	database, charset, connection, sqlMode, isolation, autocommit, readOnly string
	// more has the values of the other expressions that were asked for.
	more []string
}

func (s *session) readSettings(more ...string) (settings, error) {
	values, err := s.values(append([]string{"DATABASE()", "@@character_set_client", "@@character_set_connection", "@@sql_mode",
		"@@" + s.login.server.isolation, "@@autocommit + 0", "@@" + s.login.server.readOnly + " + 0"}, more...)...)
	if err != nil {
		return settings{}, err
	}
	return settings{values[0], values[1], values[2], values[3], values[4], values[5], values[6], values[7:]}, nil
}

// checkCharsets includes the connection's, to which MariaDB converts the body of a PREPARE.
func (s settings) checkCharsets() error {
	return cmp.Or(mysqlclass.CheckCharset(s.charset), mysqlclass.CheckCharset(s.connection))
}

// adopt makes the settings the session's Env, unless the classifier cannot follow them.
func (s *session) adopt(found settings) error {
	if err := found.checkCharsets(); err != nil {
		return err
	}
	mode, err := mysqlclass.ParseMode(found.sqlMode)
	if err != nil {
		return err
	}
	s.env.Database, s.env.Charset, s.env.Mode, s.sqlMode = found.database, found.charset, mode, found.sqlMode
	return nil
}

// followEnv reads the Env back after a statement that may have changed it. Refused settings are put
// back, with a denial.
func (s *session) followEnv() error {
	found, err := s.readSettings()
	if err != nil {
		return err
	}
	s.guard.SetSerializable(s.guard.Serializable() && found.isolation == "SERIALIZABLE")
	refusal := s.adopt(found)
	if refusal == nil {
		return nil
	}
	repair := "SET SESSION sql_mode = 0"
	if s.sqlMode != "" {
		repair = fmt.Sprintf("SET SESSION sql_mode = '%s'", s.sqlMode)
	}
	if found.checkCharsets() != nil {
		repair += fmt.Sprintf(", NAMES '%s'", s.env.Charset)
	}
	if err := s.must(repair); err != nil {
		return err
	}
	found, err = s.readSettings()
	if err != nil {
		return err
	}
	if err := s.adopt(found); err != nil {
		return fmt.Errorf("cannot put a refused setting back: %w", err)
	}
	return engine.Deny(engine.Unsupported, "the statement ran, but its character set and sql_mode were put back: %v", refusal)
}

func sameEnv(a, b classify.Env) bool {
	return a.Database == b.Database && a.Charset == b.Charset && a.Mode == b.Mode
}

// alike reports whether two verdicts of one statement call for the same treatment.
func alike(a, b *classify.Verdict) bool {
	return b.Fault == nil && len(a.Statements) == 1 && len(b.Statements) == 1 && sameStatement(&a.Statements[0], &b.Statements[0])
}

func sameStatement(a, b *classify.Statement) bool {
	return a.Kind == b.Kind && a.Verb == b.Verb && a.Control == b.Control && a.Traits == b.Traits &&
		a.Access == b.Access && a.Body == b.Body
}
