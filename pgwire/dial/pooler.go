package dial

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	poolingRounds = 3
	// fullPoolTime is how long a second session waits for a backend before the pool counts as full.
	fullPoolTime = time.Second
)

// ErrTransactionPooler is the refusal of a pooler that moves sessions between backends.
var ErrTransactionPooler = errors.New("the upstream is a pooler in transaction or statement mode, where one session's settings and " +
	"prepared statements reach another's; use the database's direct address, or a pool with pool_mode = session")

// DropBackend is a Flush, to be sent last. PgBouncer takes the backend for busy, and so closes it
// rather than hand it on with the session's state in it, whatever its reset query.
var DropBackend = []byte{'H', 0, 0, 0, 4}

// withoutSettings gives a login that any pooler takes. Options that are not settings stay, since
// some providers route by them.
func withoutSettings(login *pgconn.Config) *pgconn.Config {
	bare := login.Copy()
	bare.RuntimeParams = map[string]string{}
	if _, others := ParseOptions(login.RuntimeParams["options"]); len(others) > 0 {
		bare.RuntimeParams["options"] = strings.Join(others, " ")
	}
	return bare
}

// settleBehindPooler makes with SET the defaults that a pooler may have dropped. It sets nothing
// before it knows that the backend is this session's alone.
func (s *Session) settleBehindPooler(ctx context.Context, login *pgconn.Config, optional map[string]string) error {
	if err := s.checkSessionPooling(ctx, withoutSettings(login)); err != nil {
		return err
	}
	settings, _ := ParseOptions(login.RuntimeParams["options"])
	maps.Copy(settings, login.RuntimeParams)
	delete(settings, "options")
	s.Restore = setStatements(settings)
	// The backend may still hold what its last client left.
	err := s.Exec(ctx, "DISCARD ALL").Close()
	if err == nil {
		err = s.Exec(ctx, strings.Join(s.Restore, "; ")).Close()
	}
	if err != nil {
		return err
	}
	extra := setStatements(optional)
	s.HasOptional = s.Exec(ctx, strings.Join(extra, "; ")).Close() == nil
	if s.HasOptional {
		s.Restore = append(s.Restore, extra...)
	}
	if value := s.ParameterStatus(readOnlyDefault); value != "on" {
		return fmt.Errorf("the second guard could not be set: the server reports %s as %q", readOnlyDefault, value)
	}
	return nil
}

// checkSessionPooling opens a second session and has the two take turns. In session mode each keeps
// a backend of its own. In transaction mode they share one, or move.
func (s *Session) checkSessionPooling(ctx context.Context, login *pgconn.Config) error {
	other, err := pgconn.ConnectConfig(ctx, login)
	if err != nil {
		return fmt.Errorf("cannot open a second session, to learn the pooler's mode: %w", err)
	}
	defer func() { _ = other.Close(ctx) }()
	var before Identity
	for round := range poolingRounds {
		theirs, full, err := identifyUnlessFull(ctx, other)
		if err != nil {
			return err
		}
		// Two turns, or a pooler that rotates two backends would give each session the same one every time.
		for range 2 {
			if ours, err := identify(ctx, s.PgConn); err != nil {
				return err
			} else if ours != s.Identity {
				return ErrTransactionPooler
			}
		}
		switch {
		case full:
			// A pooler in transaction mode would have lent the other this session's idle backend.
			return nil
		case theirs == s.Identity, round > 0 && theirs != before:
			return ErrTransactionPooler
		}
		before = theirs
	}
	return nil
}

// identifyUnlessFull gives up by closing the socket. A context would have the library send a cancel,
// which a pooler cannot deliver to a session that has no backend.
func identifyUnlessFull(ctx context.Context, conn *pgconn.PgConn) (found Identity, full bool, err error) {
	socket := conn.Conn()
	timer := time.AfterFunc(fullPoolTime, func() { _ = socket.Close() })
	found, err = identify(ctx, conn)
	if !timer.Stop() && err != nil {
		return found, true, nil
	}
	return found, false, err
}

// listItem is a name in a list such as search_path.
var listItem = regexp.MustCompile(`"(?:[^"]|"")*"|[^,\s]+`)

// setStatements uses SET, since set_config would take the transaction's snapshot.
func setStatements(settings map[string]string) (sql []string) {
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		values := []string{literal(settings[name])}
		// SET would take these lists for one name.
		if items := listItem.FindAllString(settings[name], -1); items != nil && (name == "search_path" || name == "temp_tablespaces") {
			values = nil
			for _, item := range items {
				values = append(values, literal(unquote(item)))
			}
		}
		sql = append(sql, fmt.Sprintf(`SET "%s" = %s`, strings.ReplaceAll(name, `"`, `""`), strings.Join(values, ", ")))
	}
	return sql
}

func unquote(name string) string {
	if len(name) < 2 || name[0] != '"' {
		return strings.ToLower(name)
	}
	return strings.ReplaceAll(name[1:len(name)-1], `""`, `"`)
}

// literal spells a text so that it reads the same in every client encoding.
func literal(text string) string {
	var out strings.Builder
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' {
			fmt.Fprintf(&out, `\x%02x`, b)
		} else {
			out.WriteByte(b)
		}
	}
	return "E'" + out.String() + "'"
}

// ParseOptions reads the startup parameter options. It gives the settings, with lower-case names,
// and the words that are not settings.
func ParseOptions(options string) (settings map[string]string, others []string) {
	settings = map[string]string{}
	for words := splitOptions(options); len(words) > 0; words = words[1:] {
		setting, ok := strings.CutPrefix(words[0], "--")
		if !ok {
			setting, ok = strings.CutPrefix(words[0], "-c")
			if ok && setting == "" && len(words) > 1 {
				words = words[1:]
				setting = words[0]
			}
		}
		if name, value, assigns := strings.Cut(setting, "="); ok && assigns {
			settings[strings.ToLower(strings.ReplaceAll(name, "-", "_"))] = value
		} else {
			others = append(others, words[0])
		}
	}
	return settings, others
}

// splitOptions splits at white space, which a backslash escapes.
func splitOptions(options string) (words []string) {
	var word strings.Builder
	escaped := false
	for _, r := range options + " " {
		switch {
		case !escaped && r == '\\':
			escaped = true
		case escaped || r > unicode.MaxASCII || !unicode.IsSpace(r):
			word.WriteRune(r)
			escaped = false
		case word.Len() > 0:
			words = append(words, word.String())
			word.Reset()
		}
	}
	return words
}
