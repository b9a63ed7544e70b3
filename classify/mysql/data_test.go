package mysql_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/mysql"
	"writegate/internal/testdb"
)

func TestReservedWordsAreReserved(t *testing.T) {
	conn := session(t, testdb.New(t, classify.MySQL))
	for _, word := range mysql.DataSections("reserved.txt")[""] {
		assert.Equal(t, errSyntax, parse(t, conn, "SELECT 1 AS "+word), word)
	}
}

func TestBuiltinsAreBuiltIn(t *testing.T) {
	db := testdb.New(t, classify.MySQL)
	conn := session(t, db)
	server, err := mysql.ParseServer(db.Value(t, "SELECT VERSION()"))
	require.NoError(t, err)
	lists, builtins := mysql.DataSections("functions.txt"), mysql.Builtins(server)
	stored := func(call string) bool {
		return slices.Contains([]int{errNoSuchFunction, errNameCollision}, parse(t, conn, "SELECT "+call))
	}
	for name := range builtins {
		if !slices.Contains(lists["hashes"], name) {
			// MariaDB's geometry constructors give way to a stored function with other arguments.
			arguments := "(1)"
			if stored(name + arguments) {
				arguments = "(1, 1)"
			}
			assert.False(t, stored(name+arguments), "%s() reaches a stored function", name)
			assert.False(t, stored(name+" "+arguments) && !slices.Contains(lists["touching"], name), "%s () reaches a stored function", name)
		}
	}

	// The other way round: whatever the server takes for a built-in is listed.
	names := "SELECT name FROM mysql.help_topic"
	if db.MariaDB {
		names = "SELECT `function` FROM information_schema.sql_functions"
	}
	internal := regexp.MustCompile(`^(INTERNAL_|CAN_ACCESS_|GET_DD_|IS_VISIBLE_DD|SQL_)|\W`)
	for _, name := range db.Column(t, names) {
		if name = strings.ToUpper(name); builtins[name] || internal.MatchString(name) ||
			slices.Contains(lists["grammar"], name) || slices.Contains(mysql.DataSections("reserved.txt")[""], name) {
			continue
		}
		assert.True(t, stored(name+"(1)") || parse(t, conn, "SELECT "+name+"(1)") == errSyntax, "%s is not listed", name)
	}
}

// The lists cover both flavours and several versions, so one server has most of them and not all.
func TestSettingsExist(t *testing.T) {
	conn := session(t, testdb.New(t, classify.MySQL))
	settings, known := mysql.DataSections("settings.txt")["read"], 0
	for _, name := range settings {
		const unknownVariable = 1193
		code := run(t, conn, "SET SESSION "+name+" = @@session."+name)
		if code != unknownVariable {
			known++
			assert.NotContains(t, []int{errSyntax, 1229, 1238}, code, "%s is no session variable", name)
		}
	}
	assert.Greater(t, known, len(settings)/2)
}

func TestCharsetsLexAsOnTheServer(t *testing.T) {
	db := testdb.New(t, classify.MySQL)
	for name, words := range mysql.DataSections("charsets.txt") {
		conn := session(t, db, "SET NAMES "+name)
		for i, class := range words[0] {
			b := string([]byte{byte(128 + i)})
			switch class {
			case 'w':
				assert.Zero(t, run(t, conn, "SELECT 1 AS a"+b+"a"), "%s %q is part of a word", name, b)
				assert.Equal(t, errSyntax, run(t, conn, "SELECT 1 --"+b+" '"), "%s %q starts no comment", name, b)
			case 's':
				assert.Zero(t, run(t, conn, "SELECT"+b+"1 --"+b+"'"), "%s %q is a space", name, b)
			}
		}
		var high []byte
		for b := range 128 {
			high = append(high, byte(128+b))
		}
		want := strings.ReplaceAll(strings.Join(words[1:], ""), "fffd", "003f")
		got := db.Value(t, fmt.Sprintf("SELECT LOWER(HEX(CONVERT(_%s X'%x' USING ucs2)))", name, high))
		assert.Equal(t, want, strings.ReplaceAll(got, "fffd", "003f"), name)
	}
}
