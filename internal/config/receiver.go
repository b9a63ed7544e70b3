package config

import (
	"net/url"
	"slices"
)

// Receiver is an address that notifications go to.
type Receiver struct {
	// Name stands for the receiver in logs, because its URL is a secret.
	Name   string
	Format Format
	URL    string
	// Secret signs a webhook's messages.
	Secret string
	// Events and Connections narrow what is sent; empty means all.
	Events      []Event
	Connections []string
	IncludeSQL  bool
}

// Wants reports whether the receiver is told of an event on a connection.
func (r *Receiver) Wants(event Event, connection string) bool {
	return (len(r.Events) == 0 || slices.Contains(r.Events, event)) &&
		(len(r.Connections) == 0 || slices.Contains(r.Connections, connection))
}

// Format is the form of a receiver's messages.
type Format string

// The formats.
const (
	Webhook Format = "webhook"
	Slack   Format = "slack"
)

// Event is something that receivers are told of.
type Event string

// The events.
const (
	Held    Event = "held"
	Decided Event = "decided"
	Expired Event = "expired"
	Lifted  Event = "lifted"
	Locked  Event = "locked"
)

func (d *decoder) receiver(v value, c *Config) Receiver {
	r := Receiver{Name: v.path, Format: Webhook}
	seen := d.fields(v, fields{
		"type":        func(v value) { r.Format = oneOf(d, v, Webhook, Slack) },
		"url":         func(v value) { r.URL = d.receiverURL(v, c) },
		"secret":      func(v value) { r.Secret = d.text(v) },
		"include_sql": func(v value) { r.IncludeSQL = d.boolean(v) },
		"connections": func(v value) { r.Connections = d.connectionNames(v, c) },
		"events": func(v value) {
			r.Events = list(d, v, func(v value) Event { return oneOf(d, v, Held, Decided, Expired, Lifted, Locked) })
		},
	}, "url")
	secret, signed := seen["secret"]
	switch {
	case r.Format == Webhook && !signed && seen != nil:
		d.fail(v, "a webhook needs a secret to sign its messages with; for Slack, say type: slack")
	case r.Format == Slack && signed:
		d.fail(secret, "Slack's messages are not signed; remove the secret")
	}
	return r
}

func (d *decoder) receiverURL(v value, c *Config) string {
	u := d.webURL(v)
	if u == nil {
		return ""
	}
	d.afterwards(func() {
		if u.Scheme == "http" && c.RequiresTLS(u.Hostname()) {
			d.fail(v, "must be https off loopback, unless tls.allow_plaintext is set")
		}
	})
	return u.String()
}

func (d *decoder) webURL(v value) *url.URL {
	u, err := url.Parse(d.text(v))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		d.fail(v, "must be a URL that starts with https:// or http://")
		return nil
	}
	return u
}
