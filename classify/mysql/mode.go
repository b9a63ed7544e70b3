package mysql

import (
	"fmt"
	"strings"

	"writegate/classify"
)

// The sql_mode flags that change how text is read.
const (
	// ANSIQuotes makes "x" a name.
	ANSIQuotes classify.Mode = 1 << iota
	// NoBackslashEscapes makes a backslash in a string an ordinary character.
	NoBackslashEscapes
	// IgnoreSpace lets a space part any built-in's name from its parenthesis.
	IgnoreSpace
)

// modeFlags are the flags that are followed. ORACLE and MSSQL bring another grammar, and are not.
var modeFlags = map[string]classify.Mode{
	"ANSI_QUOTES": ANSIQuotes, "NO_BACKSLASH_ESCAPES": NoBackslashEscapes, "IGNORE_SPACE": IgnoreSpace,

	"ANSI": ANSIQuotes | IgnoreSpace, "DB2": ANSIQuotes | IgnoreSpace,
	"MAXDB": ANSIQuotes | IgnoreSpace, "POSTGRESQL": ANSIQuotes | IgnoreSpace,

	"ALLOW_INVALID_DATES": 0, "EMPTY_STRING_IS_NULL": 0, "ERROR_FOR_DIVISION_BY_ZERO": 0, "HIGH_NOT_PRECEDENCE": 0,
	"IGNORE_BAD_TABLE_OPTIONS": 0, "MYSQL323": 0, "MYSQL40": 0, "NO_AUTO_CREATE_USER": 0, "NO_AUTO_VALUE_ON_ZERO": 0,
	"NO_DIR_IN_CREATE": 0, "NO_ENGINE_SUBSTITUTION": 0, "NO_FIELD_OPTIONS": 0, "NO_KEY_OPTIONS": 0,
	"NO_TABLE_OPTIONS": 0, "NO_UNSIGNED_SUBTRACTION": 0, "NO_ZERO_DATE": 0, "NO_ZERO_IN_DATE": 0,
	"ONLY_FULL_GROUP_BY": 0, "PAD_CHAR_TO_FULL_LENGTH": 0, "PIPES_AS_CONCAT": 0, "REAL_AS_FLOAT": 0,
	"SIMULTANEOUS_ASSIGNMENT": 0, "STRICT_ALL_TABLES": 0, "STRICT_TRANS_TABLES": 0, "TIME_ROUND_FRACTIONAL": 0,
	"INTERPRET_UTF8_AS_UTF8MB4": 0, "TIME_TRUNCATE_FRACTIONAL": 0, "TRADITIONAL": 0,
}

// ParseMode reads a value of sql_mode. It fails on a flag that the lexer does not follow.
func ParseMode(sqlMode string) (classify.Mode, error) {
	var mode classify.Mode
	for flag := range strings.SplitSeq(sqlMode, ",") {
		flag = strings.TrimRight(flag, " ")
		bits, ok := modeFlags[upperASCII(flag)]
		if !ok && flag != "" {
			return 0, fmt.Errorf("the sql_mode flag %.64q is not supported, since the proxy could read SQL differently from the server", flag)
		}
		mode |= bits
	}
	return mode, nil
}

// SpaceMatters reports whether a word in capitals names a built-in function only if its parenthesis follows at
// once, or under IgnoreSpace. Otherwise it names a stored function.
func SpaceMatters(word string) bool { return touchingWords[word] }
