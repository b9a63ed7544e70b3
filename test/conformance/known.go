package main

import (
	_ "embed"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

//go:embed known.txt
var knownText string

type caseID struct{ suite, name string }

// knownDifference excuses a case whose diff has at most maxLines lines, so that a case which differs
// for one reason still shows a new fault.
type knownDifference struct {
	maxLines int
	reason   string
}

var knownLine = regexp.MustCompile(`^(\S+) +(\S+) +(\d{1,9}) +(\S.*)$`)

func parseKnown(text string) (map[caseID]knownDifference, error) {
	known := map[caseID]knownDifference{}
	for i, line := range strings.Split(text, "\n") {
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		fields := knownLine.FindStringSubmatch(line)
		if fields == nil {
			return nil, fmt.Errorf("known.txt, line %d: write a suite, a case, a number of lines and a reason", i+1)
		}
		maxLines, _ := strconv.Atoi(fields[3]) // the pattern allows only digits
		known[caseID{fields[1], fields[2]}] = knownDifference{maxLines, fields[4]}
	}
	return known, nil
}
