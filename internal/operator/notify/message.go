package notify

import (
	"net/url"
	"strings"
	"time"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/config"
	"writegate/locks"
)

// maxSQLBytes bounds the SQL in one message; the card has all of it.
const maxSQLBytes = 2000

// message is a webhook's body. Unless withSQL made it, it holds no text that an agent chose.
type message struct {
	Version int `json:"version"`
	// ID is the same on every try, so that a receiver can drop repeats.
	ID         string       `json:"id"`
	Event      config.Event `json:"event"`
	Time       time.Time    `json:"time"`
	Connection string       `json:"connection"`
	Operator   string       `json:"operator,omitempty"`
	Agent      string       `json:"agent,omitempty"`
	Decision   string       `json:"decision,omitempty"`
	Mode       locks.Mode   `json:"mode,omitempty"`
	Until      *time.Time   `json:"until,omitempty"`
	Request    *request     `json:"request,omitempty"`
	Link       string       `json:"link,omitempty"`
}

type request struct {
	ID         string        `json:"id"`
	Agent      string        `json:"agent"`
	Kind       classify.Kind `json:"kind"`
	Tool       string        `json:"tool"`
	Statements int           `json:"statements"`
	Deadline   *time.Time    `json:"deadline,omitempty"`
	Purpose    string        `json:"purpose,omitempty"`
	// Commands names what a batch does, and Title does so with its tables.
	Commands  string `json:"commands,omitempty"`
	Title     string `json:"title,omitempty"`
	SQL       string `json:"sql,omitempty"`
	Truncated bool   `json:"truncated,omitempty"`
}

func summarize(card *activity.Entry) *request {
	r := &request{ID: card.ID, Agent: card.Agent, Kind: card.Kind, Tool: card.Tool, Statements: len(card.Statements), Deadline: card.Deadline}
	if r.Statements > 1 {
		r.Commands = card.Commands()
	}
	return r
}

func (m *message) withSQL(card *activity.Entry) *message {
	own, r := *m, *m.Request
	var sql strings.Builder
	for i, statement := range card.Statements {
		if i > 0 {
			sql.WriteByte('\n')
		}
		room := max(maxSQLBytes-sql.Len(), 0)
		sql.WriteString(statement.SQL[:min(len(statement.SQL), room)])
		if r.Truncated = len(statement.SQL) > room; r.Truncated {
			break
		}
	}
	r.SQL = strings.ToValidUTF8(sql.String(), "\uFFFD")
	r.Purpose = card.Purpose
	if r.Statements > 1 {
		title := card.Title()
		r.Title = strings.ToValidUTF8(title[:min(len(title), maxSQLBytes)], "")
	}
	own.Request = &r
	return &own
}

func link(console string, card *activity.Entry) string {
	switch {
	case console == "":
		return ""
	case card == nil:
		return console + "/#/connections"
	}
	return console + "/#/inbox/" + url.PathEscape(card.ID)
}
