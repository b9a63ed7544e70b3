package activity

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"writegate/classify/harm"
)

// A title names so many commands, and so many tables for each.
const (
	titleCommands = 3
	titleTables   = 3
)

// Effect is what the text of a statement that writes says it does.
type Effect struct {
	Verb string `json:"verb"`
	// Tables are those that it names, targets first.
	Tables []string `json:"tables,omitempty"`
	// ChangesRows says that its impact counts rows that it writes, and not rows that a table holds.
	ChangesRows bool        `json:"changes_rows,omitempty"`
	Harms       []harm.Harm `json:"harms,omitempty"`
}

// Summary is what an operator reads first. Every client shows it as it is.
type Summary struct {
	// Title names the commands with their tables, the most harmful first.
	Title string `json:"title"`
	// Rows adds up the rows that are written, with those that cascade. It is nil if none were counted.
	Rows  *int64 `json:"rows"`
	Exact bool   `json:"exact"`
	// Total says Rows in words, with what it leaves out.
	Total string `json:"total,omitempty"`
	// Dangers are the destructive statements, gravest first.
	Dangers []Danger `json:"dangers,omitempty"`
}

// Danger is a run of neighbouring statements that do the same harm to the same tables.
type Danger struct {
	// First and Last count statements from 1.
	First int       `json:"first"`
	Last  int       `json:"last"`
	Kind  harm.Kind `json:"kind"`
	// Text is as in "ALTER TABLE orders: drops a column".
	Text string `json:"text"`
}

// Summarize sums up statements from their effects and impacts. It gives nil if none has an effect, as
// for a request that never had a card.
func Summarize(statements []Statement) *Summary {
	if !slices.ContainsFunc(statements, func(s Statement) bool { return s.Effect != nil }) {
		return nil
	}
	summary := &Summary{Title: title(statements), Dangers: dangers(statements)}
	summary.addUp(statements)
	return summary
}

// Title names what an entry does. One with no effects, such as a refused request, has its verb and its tables.
func (e *Entry) Title() string {
	if text := title(e.Statements); text != "" {
		return text
	}
	return (&command{verb: e.Tool, targets: e.Tables}).String()
}

// Commands is Title without the tables, and so holds no text that an agent chose.
func (e *Entry) Commands() string {
	bare := make([]Statement, 0, len(e.Statements))
	for i := range e.Statements {
		if effect := e.Statements[i].Effect; effect != nil {
			bare = append(bare, Statement{Effect: &Effect{Verb: effect.Verb, Harms: effect.Harms}})
		}
	}
	return cmp.Or(title(bare), e.Tool)
}

// rank orders effects, from 0 for the most harmful. What takes a whole table or column comes before a
// DELETE that chooses its rows.
func (e *Effect) rank() int {
	switch {
	case len(e.Harms) == 0:
		return math.MaxInt32
	case e.Harms[0] == harm.DeletesRows:
		return 1
	default:
		return 2 * e.Harms[0].Kind.Rank()
	}
}

// targets leaves out the tables that a statement may only read or refer to.
func (e *Effect) targets() (targets, others []string) {
	command, _, _ := strings.Cut(e.Verb, " ")
	if len(e.Tables) == 0 || !e.ChangesRows && command != "CREATE" && command != "ALTER" {
		return e.Tables, nil
	}
	return e.Tables[:1], e.Tables[1:]
}

// command is a verb with the tables of all statements that have it.
type command struct {
	verb            string
	targets, others []string
}

func (c *command) add(effect *Effect) {
	targets, others := effect.targets()
	c.targets, c.others = append(c.targets, targets...), append(c.others, others...)
}

func (c *command) String() string {
	named := map[string]bool{}
	spell := func(tables []string) string {
		var fresh []string
		for _, table := range tables {
			if !named[table] {
				named[table], fresh = true, append(fresh, table)
			}
		}
		if len(fresh) > titleTables {
			return fmt.Sprintf("%s and %d more", strings.Join(fresh[:titleTables], ", "), len(fresh)-titleTables)
		}
		return strings.Join(fresh, ", ")
	}
	text := strings.TrimSpace(c.verb + " " + spell(c.targets))
	if others := spell(c.others); others != "" {
		text += " (with " + others + ")"
	}
	return text
}

func title(statements []Statement) string {
	var effects []*Effect
	for i := range statements {
		if effect := statements[i].Effect; effect != nil {
			effects = append(effects, effect)
		}
	}
	slices.SortStableFunc(effects, func(a, b *Effect) int { return a.rank() - b.rank() })
	var commands []*command
	for _, effect := range effects {
		at := slices.IndexFunc(commands, func(c *command) bool { return c.verb == effect.Verb })
		if at < 0 {
			at, commands = len(commands), append(commands, &command{verb: effect.Verb})
		}
		commands[at].add(effect)
	}
	var parts []string
	for _, c := range commands[:min(len(commands), titleCommands)] {
		parts = append(parts, c.String())
	}
	if more := len(commands) - titleCommands; more > 0 {
		parts = append(parts, "and "+count(int64(more), "other command"))
	}
	return strings.Join(parts, "; ")
}

func dangers(statements []Statement) (found []Danger) {
	for i := range statements {
		effect := statements[i].Effect
		// A lone DELETE has nothing to hide behind: its title and its count say it all.
		if effect == nil || len(effect.Harms) == 0 || effect.Verb == "DELETE" && effect.Harms[0] == harm.DeletesRows && len(statements) == 1 {
			continue
		}
		subject := command{verb: effect.Verb}
		subject.add(effect)
		var whats []string
		for _, h := range effect.Harms {
			whats = append(whats, h.What)
		}
		text := subject.String() + ": " + strings.Join(whats, "; ")
		if last := len(found) - 1; last >= 0 && found[last].Last == i && found[last].Text == text {
			found[last].Last++
		} else {
			found = append(found, Danger{First: i + 1, Last: i + 1, Kind: effect.Harms[0].Kind, Text: text})
		}
	}
	slices.SortStableFunc(found, func(a, b Danger) int {
		return statements[a.First-1].Effect.rank() - statements[b.First-1].Effect.rank()
	})
	return found
}

func (s *Summary) addUp(statements []Statement) {
	var rows, cascaded, writes, counted int64
	exact := true
	for i := range statements {
		effect, impact := statements[i].Effect, statements[i].Impact
		if effect == nil || !effect.ChangesRows {
			continue
		}
		writes++
		if impact == nil || impact.Rows == nil {
			continue
		}
		all := *cmp.Or(impact.TotalRows, impact.Rows)
		rows, cascaded, counted, exact = rows+all, cascaded+all-*impact.Rows, counted+1, exact && impact.Exact
	}
	if counted == 0 {
		return
	}
	s.Rows, s.Exact, s.Total = &rows, exact && counted == writes, count(rows, "row")
	if !exact {
		s.Total = "about " + s.Total
	}
	if cascaded > 0 {
		s.Total += ", " + humanize.Comma(cascaded) + " by cascade"
	}
	if counted < writes {
		s.Total += ", with " + count(writes-counted, "write") + " not counted"
	}
}

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}
