package capture

import (
	"fmt"
	"regexp"
)

// Column is a column as its table had it when the write ran.
type Column struct {
	Name string `json:"name"`
	// Type is the type as the server spells it.
	Type string `json:"type"`
	Form Form   `json:"form"`
	// Generated says that the server computes the column, so that no statement may set it.
	Generated bool `json:"generated,omitempty"`
	// Secret says that the column is named like a password, so that its values are never shown.
	Secret bool `json:"secret,omitempty"`
}

// Form is how a column's values are written down.
type Form string

// The forms. All but MySQLBytes are UTF-8 text.
const (
	// PostgresText is the type's own output under PostgresSettings.
	PostgresText Form = "text"
	MySQLText    Form = "mysql-text"
	MySQLBytes   Form = "mysql-bytes"
	MySQLNumber  Form = "mysql-number"
	// MySQLFloat is a FLOAT, widened to a DOUBLE so that no digit is lost.
	MySQLFloat Form = "mysql-float"
	// MySQLInstant is a TIMESTAMP in UTC.
	MySQLInstant Form = "mysql-instant"
)

// PostgresSettings are the settings that shape a value's text, with the values under which rows are read.
var PostgresSettings = [][2]string{
	{"DateStyle", "ISO, MDY"}, {"IntervalStyle", "postgres"}, {"TimeZone", "UTC"},
	{"extra_float_digits", "3"}, {"bytea_output", "hex"}, {"lc_monetary", "C"},
}

// PostgresSpellsAlike is SQL that holds if the session's own settings give each value the same text as
// PostgresSettings do.
const PostgresSpellsAlike = `pg_catalog.textregexeq(pg_catalog.concat_ws(';', pg_catalog.current_setting('DateStyle'),
	pg_catalog.current_setting('IntervalStyle'), pg_catalog.current_setting('TimeZone'), pg_catalog.current_setting('extra_float_digits'),
	pg_catalog.current_setting('bytea_output'), pg_catalog.current_setting('lc_monetary')),
	'^ISO, ...;postgres;(Etc/)?(UTC|GMT);[123];hex;(C|en_US)([.]|$)')`

// Read is SQL that gives a value of the column in its form, as hexadecimal digits. On PostgreSQL it must
// run under PostgresSettings, or settings that spell alike. value may appear in it more than once.
func (c Column) Read(value string) string {
	switch c.Form {
	case PostgresText:
		return fmt.Sprintf("CASE WHEN pg_catalog.num_nulls(%[1]s) = 0 THEN "+
			"pg_catalog.encode(pg_catalog.convert_to(pg_catalog.concat(%[1]s), 'UTF8'), 'hex') END", value)
	case MySQLBytes:
		return "CAST(CONVERT(HEX(" + value + ") USING ascii) AS BINARY)"
	case MySQLNumber:
		value += " + 0"
	case MySQLFloat:
		value += " + 0e0"
	case MySQLInstant:
		value = fmt.Sprintf("IF(UNIX_TIMESTAMP(%[1]s) = 0, '0000-00-00 00:00:00', "+
			"TIMESTAMP '1970-01-01 00:00:00.000000' + INTERVAL (UNIX_TIMESTAMP(%[1]s) * 1000000) MICROSECOND)", value)
	}
	return "CAST(CONVERT(HEX(CONVERT(" + value + " USING utf8mb4)) USING ascii) AS BINARY)"
}

var (
	number = regexp.MustCompile(`^-?\d+(\.\d+)?(e[-+]?\d+)?$`)
	plain  = regexp.MustCompile(`^[\w :.+-]+$`)
)

// Literal is SQL, in ASCII, for a value of the column.
func (c Column) Literal(value []byte) string {
	if value == nil {
		return "NULL"
	}
	switch {
	case c.Form == PostgresText && plain.Match(value):
		return fmt.Sprintf("CAST('%s' AS %s)", value, c.Type)
	case c.Form == PostgresText:
		return fmt.Sprintf("CAST(pg_catalog.convert_from(pg_catalog.decode('%x', 'hex'), 'UTF8') AS %s)", value, c.Type)
	case c.Form == MySQLBytes:
		return fmt.Sprintf("X'%x'", value)
	case (c.Form == MySQLNumber || c.Form == MySQLFloat) && number.Match(value):
		return string(value)
	case c.Form == MySQLInstant && len(value) > 0 && value[0] != '0':
		return fmt.Sprintf("CONVERT_TZ(_utf8mb4 X'%x', '+00:00', @@time_zone)", value)
	}
	return fmt.Sprintf("_utf8mb4 X'%x'", value)
}
