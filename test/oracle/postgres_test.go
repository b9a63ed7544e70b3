package oracle

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"writegate/test/lab"
)

const (
	bind           verb = "Bind"
	describe       verb = "DescribeStatement"
	describePortal verb = "DescribePortal"
	closePortal    verb = "ClosePortal"
	flush          verb = "Flush"
	syncUp         verb = "Sync"
	fastPath       verb = "FunctionCall"
	copyDone       verb = "CopyDone"
)

// postgres holds the ids of the functions that fast-path calls name.
type postgres struct{ functions map[string]uint32 }

func (postgres) prepared(sql string) trial {
	return trial{{verb: prepare, text: sql}, {verb: bind}, {verb: execute}}
}

func (postgres) reset() trial { return texts("DISCARD ALL") }

// sequence shares its names with the grammar's PREPARE and DECLARE.
func (postgres) sequence(g *generator) (one trial) {
	for range 1 + g.IntN(3) {
		name, portal := pick(g, "", "", "s", "t"), pick(g, "", "", "p")
		if name != "" && !g.oneIn(4) {
			one = append(one, message{verb: release, statement: name})
		}
		if !g.oneIn(8) {
			one = append(one, g.prepare(name))
		}
		one = append(one,
			message{verb: bind, statement: name, portal: portal, values: g.values(name), n: g.IntN(2)},
			message{verb: execute, portal: portal, n: pick(g, 0, 0, 1, 3)})
		for g.oneIn(2) {
			one = slices.Insert(one, len(one)-g.IntN(3), pick(g,
				message{verb: describe, statement: name}, message{verb: describePortal, portal: portal},
				message{verb: closePortal, portal: portal}, message{verb: execute, portal: portal, n: 1},
				message{verb: flush}, message{verb: flush}, message{verb: syncUp}, message{verb: syncUp}, message{verb: copyDone},
				message{verb: query, text: g.sql(pick(g, "statement", "named", "control"))},
				message{verb: fastPath, text: g.word("function"), values: []string{pick(g, "1", "ticket_seq")}}))
		}
	}
	return g.disorder(one)
}

type postgresSession struct {
	postgres
	net.Conn
	frontend *pgproto3.Frontend
	failed   bool
	// settings are as last reported. A report may come at any time, so they count at ReadyForQuery.
	settings map[string]string
}

func (p postgres) dial(url string) (session, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lab.Patience)
	defer cancel()
	conn, err := pgconn.Connect(ctx, url+"?sslmode=disable")
	if err != nil {
		return nil, err
	}
	raw, err := conn.Hijack()
	if err != nil {
		return nil, err
	}
	return &postgresSession{postgres: p, Conn: raw.Conn, frontend: raw.Frontend, settings: raw.ParameterStatuses}, nil
}

// send leaves no transaction failed, since the next cases would all meet the same error.
func (s *postgresSession) send(one trial) ([]reply, error) {
	replies, err := s.exchange(one)
	if err == nil && s.failed {
		_, err = s.exchange(texts("ROLLBACK"))
	}
	return replies, err
}

// After an error the server skips Queries too, so the replies to a sequence cannot be counted. They
// end with the description of a statement whose parameter has a type that no other has.
const endType = 2950

var ending = []pgproto3.FrontendMessage{
	&pgproto3.Sync{}, &pgproto3.Parse{Name: "end", ParameterOIDs: []uint32{endType}},
	&pgproto3.Describe{ObjectType: 'S', Name: "end"}, &pgproto3.Close{ObjectType: 'S', Name: "end"}, &pgproto3.Sync{},
}

func (s *postgresSession) exchange(one trial) (replies []reply, err error) {
	for _, m := range one {
		s.frontend.Send(s.encode(m))
	}
	owed := len(one)
	if slices.ContainsFunc(one, func(m message) bool { return m.verb != query }) {
		owed = -1
		for _, m := range ending {
			s.frontend.Send(m)
		}
	}
	if err := s.SetDeadline(time.Now().Add(lab.Patience)); err != nil {
		return nil, err
	}
	if err := s.frontend.Flush(); err != nil {
		return nil, err
	}
	for owed != 0 {
		received, err := s.frontend.Receive()
		if err != nil {
			return replies, err
		}
		encoded, err := received.Encode(nil)
		if err != nil {
			return replies, err
		}
		r := reply{bytes: string(encoded)}
		switch m := received.(type) {
		case *pgproto3.ErrorResponse:
			r.code, r.own = m.Code, strings.HasPrefix(m.Message, "writegate:")
			if m.Routine == "StartTransactionCommand" {
				// PostgreSQL 18 loses its place after some Queries that follow an Execute with no Sync.
				return append(replies, r), errors.New(m.Message)
			}
		case *pgproto3.ParameterDescription:
			if slices.Equal(m.ParameterOIDs, []uint32{endType}) {
				owed = 1
			}
		case *pgproto3.ParameterStatus:
			s.settings[m.Name] = m.Value
			continue
		case *pgproto3.ReadyForQuery:
			r.bytes += fmt.Sprint(s.settings)
			s.failed = m.TxStatus == 'E'
			owed--
		}
		replies = append(replies, r)
	}
	return replies, nil
}

func (s *postgresSession) encode(m message) pgproto3.FrontendMessage {
	var values [][]byte
	for _, value := range m.values {
		values = append(values, []byte(value))
	}
	switch m.verb {
	case query:
		return &pgproto3.Query{String: m.text}
	case prepare:
		return &pgproto3.Parse{Name: m.statement, Query: m.text}
	case bind:
		return &pgproto3.Bind{PreparedStatement: m.statement, DestinationPortal: m.portal, Parameters: values, ResultFormatCodes: []int16{int16(m.n)}}
	case execute:
		return &pgproto3.Execute{Portal: m.portal, MaxRows: uint32(m.n)}
	case describe:
		return &pgproto3.Describe{ObjectType: 'S', Name: m.statement}
	case describePortal:
		return &pgproto3.Describe{ObjectType: 'P', Name: m.portal}
	case release:
		return &pgproto3.Close{ObjectType: 'S', Name: m.statement}
	case closePortal:
		return &pgproto3.Close{ObjectType: 'P', Name: m.portal}
	case fastPath:
		return &pgproto3.FunctionCall{Function: s.functions[m.text], Arguments: values}
	case flush:
		return &pgproto3.Flush{}
	case copyDone:
		return &pgproto3.CopyDone{}
	default:
		return &pgproto3.Sync{}
	}
}
