package notify

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"writegate/internal/activity"
	"writegate/internal/config"
	"writegate/internal/visible"
)

// maxSlackRunes is under Slack's limit of 3,000 characters for a block's text.
const maxSlackRunes = 2900

// slackMessage is the body of Slack's incoming webhooks. Text is what a phone's banner shows, and
// all that services which imitate Slack do.
type slackMessage struct {
	Text        string       `json:"text"`
	Blocks      []slackBlock `json:"blocks"`
	UnfurlLinks bool         `json:"unfurl_links"`
}

type slackBlock struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackText struct {
	Type string `json:"type"`
	Text string `json:"text"`
	// Verbatim stops Slack from making links and mentions of what looks like them.
	Verbatim bool `json:"verbatim,omitempty"`
	// Emoji false keeps :name: as it is.
	Emoji *bool `json:"emoji,omitempty"`
}

// slackEscape takes away the three characters with which Slack's links and mentions are made.
var slackEscape = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace

func (m *message) slack() slackMessage {
	text := slackEscape(visible.Line(m.sentence()))
	if m.Link != "" {
		text += " <" + slackEscape(m.Link) + "|Open the console>"
	}
	out := slackMessage{Text: text, Blocks: []slackBlock{{"section", slackText{Type: "mrkdwn", Text: text, Verbatim: true}}}}
	// An agent's text goes only where Slack reads no markup.
	if r := m.Request; r != nil && r.Purpose != "" {
		purpose := []rune(slackEscape("The agent says: " + visible.Text(r.Purpose)))
		text := string(purpose[:min(len(purpose), maxSlackRunes)])
		out.Blocks = append(out.Blocks, slackBlock{"section", slackText{Type: "plain_text", Text: text, Emoji: new(false)}})
	}
	if r := m.Request; r != nil && r.SQL != "" {
		sql := []rune(slackEscape(visible.Text(r.SQL)))
		if len(sql) > maxSlackRunes || r.Truncated {
			sql = append(sql[:min(len(sql), maxSlackRunes)], []rune("\n… cut short; the card has all of it")...)
		}
		out.Blocks = append(out.Blocks, slackBlock{"section", slackText{Type: "plain_text", Text: string(sql), Emoji: new(false)}})
	}
	return out
}

func (m *message) sentence() string {
	by := ""
	if m.Operator != "" {
		by = " by " + m.Operator
	}
	if m.Agent != "" {
		by = " for " + m.Agent + by
	}
	switch m.Event {
	case config.Held:
		return fmt.Sprintf("%s needs approval%s.", m.subject(), until(" by", m.Request.Deadline))
	case config.Decided:
		return fmt.Sprintf("%s was %s%s.", m.subject(), m.Decision, by)
	case config.Expired:
		return m.subject() + " expired, and did not run."
	case config.Lifted:
		return fmt.Sprintf("The lock on %s was lifted%s, in %s mode,%s.", m.Connection, by, m.Mode,
			cmp.Or(until(" until", m.Until), " with no deadline"))
	default:
		return fmt.Sprintf("%s was locked%s, and is read-only.", m.Connection, by)
	}
}

var subjects = map[string]string{activity.RequestTool: "A request for access", activity.PlanTool: "A plan"}

func (m *message) subject() string {
	r := m.Request
	what := cmp.Or(subjects[r.Tool], r.Tool, "A statement")
	if r.Commands != "" && subjects[r.Tool] == "" {
		what = fmt.Sprintf("A batch of %d statements (%s)", r.Statements, r.Commands)
	}
	return fmt.Sprintf("%s from %s on %s (%s, request %s)", what, r.Agent, m.Connection, r.Kind, r.ID)
}

func until(word string, t *time.Time) string {
	if t == nil {
		return ""
	}
	return word + t.UTC().Format(" 2 Jan 15:04:05 MST")
}
