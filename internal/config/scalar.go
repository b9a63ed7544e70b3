package config

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"gopkg.in/yaml.v3"
)

var variable = regexp.MustCompile(`\$\{(?:[A-Za-z_]\w*\})?`)

// text reads a value as it was typed, with its variables expanded. It is never empty unless at fault.
func (d *decoder) text(v value) string {
	switch {
	case v.Kind != yaml.ScalarNode:
		d.fail(v, "must be a single value; put it in single quotes if it starts with [ or {")
		return ""
	case v.Style&yaml.TaggedStyle != 0 && v.Tag != "!!str":
		d.fail(v, "starts with !, which YAML takes for a tag; put it in single quotes")
		return ""
	case v.Value == "" || v.absent():
		d.fail(v, "has no value; put single quotes around one that starts with # or &, or is the word null")
		return ""
	case v.Style == 0 && strings.IndexAny(v.Value, "“”‘’") == 0:
		d.fail(v, "starts with a curly quote; use straight ones")
		return ""
	}
	text := variable.ReplaceAllStringFunc(v.Value, func(reference string) string {
		name := strings.Trim(reference, "${}")
		content, set := os.LookupEnv(name)
		switch {
		case name == "":
			d.fail(v, "has a ${ that is not of the form ${NAME}; a value that needs those characters must come from a variable")
		case !set:
			d.fail(v, "the variable %s is not set", name)
		case content == "":
			d.fail(v, "the variable %s is empty", name)
		}
		// A secret read from a file, or from an environment file saved with CRLF, ends in a line break.
		return strings.TrimRight(content, "\r\n")
	})
	text = strings.TrimRight(text, "\r\n")
	if text == "" || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		d.fail(v, "must be one line of UTF-8 text, without tabs or other control characters")
	}
	return text
}

func (d *decoder) boolean(v value) bool {
	switch strings.ToLower(d.text(v)) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		d.fail(v, "must be true or false")
	}
	return false
}

func integer[T int | int64](d *decoder, v value, least, most T) T {
	n, err := strconv.ParseInt(d.text(v), 10, 64)
	if err != nil || n < int64(least) || n > int64(most) {
		d.fail(v, "must be a whole number from %d to %d, in digits alone", least, most)
	}
	return T(n)
}

// timeout reads a duration for which 0 means none.
func (d *decoder) timeout(v value) time.Duration {
	duration, err := time.ParseDuration(d.text(v))
	if err != nil || duration < 0 {
		d.fail(v, "must be a duration with its unit, such as 30s, 5m or 1h30m")
	}
	return duration
}

func (d *decoder) positiveDuration(v value) time.Duration {
	duration := d.timeout(v)
	if duration == 0 {
		d.fail(v, "must be longer than 0s")
	}
	return duration
}

func (d *decoder) path(v value) string {
	path := d.text(v)
	if strings.HasPrefix(path, "~") {
		d.fail(v, "~ is not expanded; write ${HOME}")
	}
	return absolute(d.dir, path)
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

func oneOf[T ~string](d *decoder, v value, choices ...T) T {
	choice := T(strings.ToLower(d.text(v)))
	if !slices.Contains(choices, choice) {
		d.fail(v, "must be one of %v", choices)
	}
	return choice
}
