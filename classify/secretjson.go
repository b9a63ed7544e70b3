package classify

import (
	"bytes"
	"slices"
	"strings"
)

// maxKeyBytes is the longest key or path that is looked at.
const maxKeyBytes = 128

// firstKey lists the functions that take keys or paths, each followed by its value, with the place of the first.
var firstKey = map[string]int{
	"json_build_object": 0, "jsonb_build_object": 0, "json_object": 0,
	"json_set": 1, "json_insert": 1, "json_replace": 1, "json_array_append": 1, "json_array_insert": 1,
	"jsonb_set": 1, "jsonb_set_lax": 1, "jsonb_insert": 1,
}

var (
	// memberFunctions and memberOperators give the member of a document that a key or a path names.
	memberFunctions = wordSet(`json_extract json_value json_query json_extract_path json_extract_path_text
		jsonb_extract_path jsonb_extract_path_text`)
	memberOperators = wordSet("-> ->> #> #>>")
	// memberSigns are found in any text that has one of these, or a subscript.
	memberSigns = [][]byte{[]byte("json"), []byte("JSON"), []byte("Json"), []byte("->"), []byte("#>"), []byte("['")}
)

// MayNameSecretKey reports whether the literals of a text may give it secrets that others of its Shape lack.
// It reads no SQL, so it is quick, and true of some harmless texts.
func MayNameSecretKey(sql []byte) bool {
	if bytes.IndexByte(sql, '{') >= 0 {
		if _, _, found := nextSecretMember(sql, 0); found {
			return true
		}
	}
	if !slices.ContainsFunc(memberSigns, func(sign []byte) bool { return bytes.Contains(sql, sign) }) {
		return false
	}
	for piece := range bytes.FieldsFuncSeq(sql, func(r rune) bool { return r == '\'' || r == '"' }) {
		if len(piece) <= maxKeyBytes && isSecretKey(string(piece)) {
			return true
		}
	}
	return false
}

// isSecretKey reports whether a key, or any step of a path such as $.login.password or {login,password}, is named like a secret.
func isSecretKey(key string) bool {
	if len(key) > maxKeyBytes {
		return false
	}
	for step := range strings.FieldsFuncSeq(key, func(r rune) bool { return strings.ContainsRune(`.,{}[]"\`, r) }) {
		if IsSecretName(strings.ReplaceAll(strings.ReplaceAll(step, "-", "_"), " ", "_")) {
			return true
		}
	}
	return false
}

// MaskJSON hides the members of a JSON object or array whose keys are named like secrets. The document may
// be malformed, or have its quotes escaped. Any other text is left whole, since it could be code.
func MaskJSON[Text string | []byte](text Text) Masking {
	start := 0
	for start < len(text) && text[start] <= ' ' {
		start++
	}
	if start == len(text) || text[start] != '{' && text[start] != '[' {
		return Masking{}
	}
	document := []byte(text)
	var m Masking
	var out []byte
	copied := 0
	for {
		from, quote, found := nextSecretMember(document, copied)
		if !found {
			break
		}
		to := valueEnd(document, from, quote)
		out = append(append(out, document[copied:from]...), string(quote)+"***"+string(quote)...)
		m.Values = append(m.Values, string(bytes.TrimSuffix(bytes.TrimPrefix(document[from:to], quote), quote)))
		copied = to
	}
	if m.Found() {
		m.SQL = string(append(out, document[copied:]...))
	}
	return m
}

// nextSecretMember finds the start of the next value that has a secret's key. quote is how the key's
// closing quote is spelled, with any backslashes before it.
func nextSecretMember(text []byte, from int) (value int, quote []byte, found bool) {
	for at := from; ; {
		colon := bytes.IndexByte(text[at:], ':')
		if colon < 0 {
			return 0, nil, false
		}
		before := bytes.TrimRight(text[at:at+colon], " \t\r\n")
		at += colon + 1
		if !bytes.HasSuffix(before, []byte(`"`)) {
			continue
		}
		unquoted := bytes.TrimRight(before[:len(before)-1], `\`)
		key := bytes.TrimRight(unquoted, `"`)
		key = key[bytes.LastIndexByte(key, '"')+1:]
		value = skipJSONSpace(text, at)
		if value < len(text) && !holdsNothing(text[value:]) && len(key) <= maxKeyBytes && isSecretKey(string(key)) {
			return value, before[len(unquoted):], true
		}
	}
}

// holdsNothing reports whether what follows a colon is no secret: a constant, or the rest of PostgreSQL's cast.
func holdsNothing(rest []byte) bool {
	return slices.ContainsFunc([]string{"null", "true", "false", ":"}, func(word string) bool { return bytes.HasPrefix(rest, []byte(word)) })
}

// skipJSONSpace passes white space, also where an SQL string spells it as \n.
func skipJSONSpace(text []byte, at int) int {
	for at < len(text) {
		switch {
		case text[at] <= ' ':
			at++
		case text[at] == '\\' && at+1 < len(text) && strings.IndexByte("nrt", text[at+1]) >= 0:
			at += 2
		default:
			return at
		}
	}
	return at
}

// valueEnd finds the end of the value at from, or else of the text. Only a quote that is spelled just as
// the key's was opens or closes a string.
func valueEnd(text []byte, from int, quote []byte) int {
	depth, backslashes, inString := 0, 0, false
	for i := from; i < len(text); i++ {
		c := text[i]
		switch {
		case c == '"' && backslashes == len(quote)-1:
			inString = !inString
			if !inString && depth == 0 {
				return i + 1
			}
		case inString:
		case c == '{', c == '[':
			depth++
		case depth == 0 && (c == ',' || c == '}' || c == ']'):
			return i
		case c == '}', c == ']':
			depth--
		}
		if backslashes++; c != '\\' {
			backslashes = 0
		}
	}
	return len(text)
}

// keyPlace says what a value would do as a JSON key or path, by where it stands.
type keyPlace uint8

const (
	noKey keyPlace = iota
	// buildingKey is followed by its value, among a function's arguments.
	buildingKey
	// selectingKey picks a member out of a document.
	selectingKey
)

// placeAfter gives the place of a value that follows a word in the group.
func (g *group) placeAfter(word string) keyPlace {
	first, builds := firstKey[g.function]
	switch {
	case g.path != noKey:
		return g.path
	case memberOperators[word], memberFunctions[g.function] && g.item > 0:
		return selectingKey
	case builds && (word == "(" || word == ",") && (g.item%2 == first || g.paired):
		return buildingKey
	default:
		return noKey
	}
}

// pathAt gives the place of what a bracket that opens now will hold, if it only wraps that.
func (f *search) pathAt(opener string) keyPlace {
	switch outer, after := f.top(), f.previous.Word; {
	case after == "ARRAY", after == "CAST":
		return outer.placeAfter(f.before.Word)
	case opener == "[":
		return selectingKey
	case opener == "(" && f.previous.Kind == Symbol:
		return outer.placeAfter(after)
	default:
		return noKey
	}
}

// takeKey reports whether a string or a placeholder is a secret's key in a JSON function or operator, and if so
// marks the value that goes with it.
func (f *search) takeKey(v value) bool {
	g := f.top()
	place := g.placeAfter(f.previous.Word)
	if place == noKey || !f.mayBeSecretKey(v) {
		return false
	}
	if g.path != noKey {
		g = &f.groups[g.pathOwner]
	}
	if place == selectingKey {
		g.named = true
	} else {
		g.secretItems = append(g.secretItems, make([]bool, max(0, g.item+2-len(g.secretItems)))...)
		g.secretItems[g.item], g.secretItems[g.item+1] = true, true
	}
	return true
}

// mayBeSecretKey is true of a placeholder whose value is not known.
func (f *search) mayBeSecretKey(v value) bool {
	if v.param == 0 {
		_, key, _ := unquote(f.sql[v.start:v.end])
		return isSecretKey(key)
	}
	if f.bound == nil {
		return true
	}
	key, known := f.bound(v.param - 1)
	return !known || isSecretKey(key)
}

// pair follows the colon or the VALUE of JSON_OBJECT('key': value), where a key and its value are one item.
func (g *group) pair() {
	g.paired, g.secretItems = true, g.secretItems[:min(len(g.secretItems), g.item+1)]
}
