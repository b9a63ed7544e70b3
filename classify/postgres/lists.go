package postgres

import (
	"embed"
	"strings"

	"writegate/classify"
)

//go:embed data/*.txt
var data embed.FS

// The lists in data/. The package's tests check them against a real server.
var (
	builtinFunctions   = readList("functions")
	builtinRelations   = readList("relations")
	extensionFunctions = readList("extensions")
	knownSettings      = readList("settings")
	readNodes          = readList("nodes")
)

// rating is a kind with its reason, which completes "..., which ...".
type rating struct {
	kind   classify.Kind
	reason string
}

// readList reads names, each rated by the "[kind] reason" line above it.
func readList(name string) map[string]rating {
	text, err := data.ReadFile("data/" + name + ".txt")
	if err != nil {
		panic(err)
	}
	list := map[string]rating{}
	var current rating
	for line := range strings.Lines(string(text)) {
		switch line[0] {
		case '#':
		case '[':
			kind, reason, _ := strings.Cut(line[1:], "]")
			if err := current.kind.UnmarshalText([]byte(kind)); err != nil {
				panic(err)
			}
			current.reason = strings.TrimSpace(reason)
		default:
			for word := range strings.FieldsSeq(line) {
				list[word] = current
			}
		}
	}
	return list
}

func set(words string) map[string]bool {
	members := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		members[word] = true
	}
	return members
}
