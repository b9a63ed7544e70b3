package mysql

import (
	"embed"
	"iter"
	"strings"

	"writegate/classify"
)

//go:embed data
var dataFiles embed.FS

// dataLines yields the lines of an embedded file, without comments and blank lines. The files are
// part of the program, so a faulty one panics as the package loads.
func dataLines(file string) iter.Seq[string] {
	text, err := dataFiles.ReadFile("data/" + file)
	if err != nil {
		panic(err)
	}
	return func(yield func(string) bool) {
		for line := range strings.Lines(string(text)) {
			if line = strings.TrimSpace(line); line != "" && line[0] != '#' && !yield(line) {
				return
			}
		}
	}
}

// dataSections gives the words under each [heading] of an embedded file.
func dataSections(file string) map[string][]string {
	sections := map[string][]string{}
	heading := ""
	for line := range dataLines(file) {
		if line[0] == '[' {
			heading = strings.Trim(line, "[]")
		} else {
			sections[heading] = append(sections[heading], strings.Fields(line)...)
		}
	}
	return sections
}

func setOf(words ...string) map[string]bool {
	set := make(map[string]bool, len(words))
	for _, word := range words {
		set[word] = true
	}
	return set
}

var (
	reservedWords = setOf(dataSections("reserved.txt")[""]...)
	sysViews      = setOf(dataSections("sys-views.txt")[""]...)

	functionLists = dataSections("functions.txt")
	touchingWords = setOf(functionLists["touching"]...)
	hashWords     = setOf(functionLists["hashes"]...)
	grammarWords  = setOf(functionLists["grammar"]...)

	settingLists  = dataSections("settings.txt")
	readSettings  = setOf(settingLists["read"]...)
	adminSettings = setOf(settingLists["admin"]...)

	commands = loadCommands()
)

// command is a line of statements.txt.
type command struct {
	verb, operand, reason string
	kind                  classify.Kind
	commits               bool
}

func loadCommands() map[string]*command {
	byVerb := map[string]*command{}
	for line := range dataLines("statements.txt") {
		columns := strings.Split(line, "|")
		for i := range columns {
			columns[i] = strings.TrimSpace(columns[i])
		}
		c := &command{verb: columns[0], commits: columns[2] != "", operand: columns[3], reason: columns[4]}
		if err := c.kind.UnmarshalText([]byte(columns[1])); err != nil {
			panic(err)
		}
		byVerb[c.verb] = c
	}
	return byVerb
}
