package impact

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
)

// MySQL reports the rows whose stored bytes an UPDATE changed. A read sorts each matched row into
// one of three states, and a count is exact only if no row is unsure.
const (
	rowSame    = "0"
	rowUnsure  = "1"
	rowChanged = "2"
)

const doubtChanged = "The server counts only the rows whose values change, which may be fewer."

// mysqlType is a column's type taken apart, as in decimal(10,2) unsigned.
type mysqlType struct{ name, size string }

var typePattern = regexp.MustCompile(`^(\w*)(\(\d+(?:,\d+)?\))?`)

func typeOf(c column) mysqlType {
	parts := typePattern.FindStringSubmatch(c.sqlType)
	return mysqlType{name: parts[1], size: parts[2]}
}

var integerBits = map[string]uint{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}

func (t mysqlType) isText() bool {
	return t.name == "char" || t.name == "varchar" || strings.HasSuffix(t.name, "text")
}

func (t mysqlType) isBytes() bool {
	return t.name == "binary" || t.name == "varbinary" || strings.HasSuffix(t.name, "blob")
}

// isShape spots a geometry or a vector, whose values are bytes too.
func (t mysqlType) isShape() bool {
	return slices.ContainsFunc([]string{"geom", "point", "linestring", "polygon", "vector"}, func(shape string) bool { return strings.Contains(t.name, shape) })
}

func (t mysqlType) isTime() bool {
	return slices.Contains([]string{"date", "time", "datetime", "timestamp"}, t.name)
}

// stored rounds, clips and pads as a column does outside strict mode. Within it the write would fail.
func (*mysqlDialect) stored(value code, c column) code {
	t := typeOf(c)
	length := raw(strings.Trim(t.size, "()"))
	unsigned := strings.Contains(c.sqlType, "unsigned")
	switch {
	case integerBits[t.name] > 0:
		low, span := new(big.Int), new(big.Int).Lsh(big.NewInt(1), integerBits[t.name])
		if !unsigned {
			low.Neg(span.Rsh(span, 1))
		}
		// A number rounds as ROUND has it, but ROUND would take a string for a float.
		value = compose("IF(CHARSET(%) = 'binary' AND ABS(%) < 1e15, CAST(ROUND(%) AS DECIMAL(65,0)), CAST((%) AS DECIMAL(65,0)))",
			value, value, value, value)
		return compose("LEAST(GREATEST(%, %), %)", value, raw(low.String()), raw(span.Sub(span, big.NewInt(1)).String()))
	case t.name == "decimal" && unsigned:
		return compose("GREATEST(CAST((%) AS DECIMAL"+t.size+"), 0)", value)
	case t.name == "decimal", t.name == "binary", t.name == "date", t.name == "time", t.name == "datetime", t.name == "json",
		(t.name == "double" || t.name == "float") && t.size == "":
		return compose("CAST((%) AS "+t.name+t.size+")", value)
	case t.name == "timestamp":
		return compose("CAST((%) AS DATETIME"+t.size+")", value)
	case t.name == "varbinary":
		return compose("LEFT(CAST((%) AS BINARY), %)", value, length)
	case t.isBytes():
		return compose("CAST((%) AS BINARY)", value)
	case t.isText():
		value = compose("CONVERT((%) USING %)", value, raw(c.charset))
		if t.size != "" {
			value = compose("LEFT(%, %)", value, length)
		}
		if t.name == "char" {
			value = compose("RTRIM(%)", value)
		}
		return value
	}
	return compose("(%)", value)
}

func (*mysqlDialect) cell(value code, c column) code {
	t := typeOf(c)
	switch {
	case t.name == "bit":
		value = compose("CAST(% AS UNSIGNED)", value)
	case t.isBytes(), t.isShape():
		value = compose("CONCAT('0x', HEX(LEFT(%, %)))", value, number(comparedLength/2))
	}
	return compose("LEFT(CONVERT(% USING utf8mb4), %)", value, number(comparedLength+1))
}

// assigned knows that a lone table's assignments see the ones before them.
func (d *mysqlDialect) assigned(sets []assignment, t target) []assignment {
	if strings.Contains(d.session.sqlMode, "SIMULTANEOUS_ASSIGNMENT") {
		return sets
	}
	sets = slices.Clone(sets)
	latest := map[string]assignment{}
	for i, set := range sets {
		var value code
		size := 0
		add := func(more code) { value, size = append(value, more...), size+more.size() }
		for c := set.value; len(c) > 0 && size <= maxValueBytes; {
			name, rest := c.qualified()
			if name == nil {
				add(c[:1])
				c = c[1:]
				continue
			}
			column, _ := t.column(name[len(name)-1])
			earlier, ok := latest[column.name]
			if ok && !rest.starts("(") && (len(name) == 1 || t.answers(name[:len(name)-1])) {
				set.opaque = set.opaque || earlier.opaque || set.value.hasQuery()
				add(d.stored(earlier.value, column))
			} else {
				add(c[:len(c)-len(rest)])
			}
			c = rest
		}
		if set.opaque = set.opaque || size > maxValueBytes; !set.opaque {
			set.value = value
		}
		sets[i] = set
		column, _ := t.column(set.column)
		set.opaque = set.opaque || len(set.value) == 1 && set.value[0].is("default")
		latest[column.name] = set
	}
	return sets
}

// state is SQL for what assigning a value does to one column.
func (d *mysqlDialect) state(old, value code, c column, clock bool) code {
	t, stored := typeOf(c), d.stored(value, c)
	same, unsure := compose("% <=> %", old, stored), raw("FALSE")
	switch {
	case integerBits[t.name] > 0: // a float's half rounds to even, and a decimal's away from zero
		unsure = compose("ABS(CAST((%) AS DECIMAL(65,30)) - %) = 0.5", value, old)
	case t.name == "char":
		same = compose("CAST(RTRIM(%) AS BINARY) <=> CAST(% AS BINARY)", old, stored)
	case t.isText(), t.isBytes():
		same = compose("CAST(% AS BINARY) <=> CAST(% AS BINARY)", old, stored)
	case t.isTime():
		unsure = compose("% IS NULL AND (%) IS NOT NULL", stored, value)
	case t.name == "enum": // a string of digits may be a member or a position
		unsure = compose("% + 0 = 0 OR NOT (%) AND RTRIM(%) IN (%, CONCAT(% + 0))", old, same, stored, old, old)
	case t.name == "json": // equal documents may be stored differently
		same, unsure = compose("% IS NULL AND (%) IS NULL", old, value), compose("% = %", old, stored)
	case t.name == "bit" && len(value) == 1 && (value[0].is("true", "false") || value[0].text == "0" || value[0].text == "1"):
	case t.name == "decimal", (t.name == "double" || t.name == "float") && t.size == "":
	default:
		same, unsure = compose("% IS NULL AND (%) IS NULL", old, value), compose("% IS NOT NULL AND (%) IS NOT NULL", old, value)
	}
	if c.required {
		unsure = compose("(%) OR (%) IS NULL", unsure, value)
	}
	if clock {
		unsure = compose("(%) OR (%)", unsure, same)
	}
	return compose("CASE WHEN % THEN "+rowUnsure+" WHEN % THEN "+rowSame+" ELSE "+rowChanged+" END", unsure, same)
}

// rowState is SQL for what the UPDATE does to a row. Each value is taken as if no assignment came
// before it: that is so if the earlier ones changed nothing, and otherwise the row has changed anyway.
func (d *mysqlDialect) rowState(s *selection, f *finding) (code, error) {
	t := s.target
	states := []code{raw(rowSame)}
	seen := map[string]bool{}
	for _, set := range t.sets {
		c, ok := t.column(set.column)
		if !ok || seen[c.name] {
			return nil, errUnreadable
		}
		seen[c.name] = true
		if set.opaque || !d.p.evaluable(set.value, s.with, s.from) {
			states = append(states, raw(rowUnsure))
			continue
		}
		r, err := d.p.reachOf(set.value, false)
		if err != nil {
			return nil, err
		}
		if d.p.earlier.affects(r) {
			f.doubt(doubtEarlier)
		}
		s.reach.mentions["@"] = s.reach.mentions["@"] || r.mentions["@"]
		states = append(states, d.state(d.p.column(t, c.name), set.value, c, r.clock != ""))
	}
	return compose("GREATEST(%)", join(states, ",")), nil
}

// tally counts the rows that match, that change, and that may. ties breaks ties in the write's order.
func tally(s *selection, state code, ties string) code {
	var rows code
	if len(s.key) > 0 { // which of several joined rows sets the values is the server's choice
		keys := slices.Clone(s.key)
		for i, key := range keys {
			keys[i] = compose("% AS %", key, numbered(i))
		}
		rows = compose("SELECT IF(MIN(writegate_joined) = MAX(writegate_joined), MIN(writegate_joined), "+rowUnsure+") AS writegate_state"+
			" FROM (%) AS writegate_pairs GROUP BY %",
			s.selecting(compose("%, % AS writegate_joined", join(keys, ","), state), nil), numberedList(len(keys)))
	} else {
		order := s.order
		if ties != "" {
			order = join(append(s.order.list(), raw("writegate_state "+ties)), ",")
		}
		rows = compose("% % %", s.selecting(compose("% AS writegate_state", state), nil), clause("ORDER BY", order), clause("LIMIT", s.limit))
	}
	return compose("% SELECT COUNT(*), COUNT(NULLIF(writegate_state = "+rowChanged+", 0)), COUNT(NULLIF(writegate_state = "+rowUnsure+", 0))"+
		" FROM (%) AS writegate_rows LIMIT 1", s.with, rows)
}

func (d *mysqlDialect) countChanged(s *selection, f *finding) (int64, error) {
	t := s.target
	if t.versioned || s.joined && len(s.limit) > 0 ||
		slices.ContainsFunc(t.triggers, func(t trigger) bool { return t.timing == "BEFORE" && t.events&onUpdate != 0 }) {
		return 0, errUnreadable
	}
	state, err := d.rowState(s, f)
	if err != nil {
		return 0, err
	}
	counts, err := d.numbers(s, tally(s, state, ""), f)
	if err != nil {
		return 0, err
	}
	matched, changed, unsure := counts[0], counts[1], counts[2]
	s.matched = matched
	if len(s.limit) > 0 && matched > 0 && !s.ordered() {
		// Which rows a LIMIT takes is the server's choice, so the two extremes must agree.
		for _, ties := range []string{"ASC", "DESC"} {
			if extreme, err := d.numbers(s, tally(s, state, ties), f); err != nil || !slices.Equal(extreme, counts) {
				unsure = matched
				break
			}
		}
	}
	if t.triggersHidden { // a trigger may change a row that the statement leaves as it was
		unsure = max(unsure, matched-changed)
	}
	if unsure > 0 {
		f.doubt(doubtChanged)
		return min(changed+unsure, matched), nil
	}
	if changed < matched {
		f.say(fmt.Sprintf("The statement matches %d, but the server counts only the rows whose values change.", matched))
		if len(s.limit) == 0 {
			s.shown = compose("% = "+rowChanged, state)
		}
	}
	return changed, nil
}

// ordered reports whether the write's ORDER BY has the target's whole key, and so no ties.
func (s *selection) ordered() bool {
	missing := slices.Clone(s.target.identity)
	for _, item := range s.order.list() {
		if name, rest := item.qualified(); name != nil && len(rest.skip("asc", "desc")) == 0 {
			missing = slices.DeleteFunc(missing, func(key string) bool { return strings.EqualFold(key, name[len(name)-1]) })
		}
	}
	return len(s.target.identity) > 0 && len(missing) == 0
}
