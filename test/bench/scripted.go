package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"writegate/internal/config"
	"writegate/internal/testdb"
	"writegate/pgwire/dial"
)

// scriptedName is the application_name of the sessions that the script answers.
const scriptedName = "scripted"

// startScriptedPostgres stands in for thousands of server processes. Other sessions, such as the one
// that reads the catalog, are passed on to the real server.
func startScriptedPostgres(ctx context.Context, db *testdb.DB) (net.Listener, error) {
	upstream, err := config.ParseUpstream(db.URL)
	if err != nil {
		return nil, err
	}
	session, err := dial.Connect(ctx, upstream, dial.Options{})
	if err != nil {
		return nil, err
	}
	session.Leave(ctx)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for pid := uint32(1); ; pid++ {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				if err := serveScripted(conn, db.Server.Addr, session.Server, pid); err != nil {
					fmt.Fprintln(os.Stderr, "the scripted server:", err)
				}
			}()
		}
	}()
	return listener, nil
}

func serveScripted(conn net.Conn, serverAddr, identity string, pid uint32) error {
	backend := pgproto3.NewBackend(conn, conn)
	first, err := backend.ReceiveStartupMessage()
	startup, ok := first.(*pgproto3.StartupMessage)
	if !ok {
		return err
	}
	if startup.Parameters["application_name"] != scriptedName {
		return passOn(conn, startup, serverAddr)
	}
	backend.Send(&pgproto3.AuthenticationOk{})
	for name, value := range map[string]string{
		"server_version": "15.0", "server_encoding": "UTF8", "client_encoding": "UTF8",
		"standard_conforming_strings": "on", "default_transaction_read_only": "on",
	} {
		backend.Send(&pgproto3.ParameterStatus{Name: name, Value: value})
	}
	backend.Send(&pgproto3.BackendKeyData{ProcessID: pid, SecretKey: make([]byte, 4)})
	for {
		backend.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
		if err := backend.Flush(); err != nil {
			return err
		}
		switch message, _ := backend.Receive(); query := message.(type) {
		case nil, *pgproto3.Terminate:
			return nil
		case *pgproto3.Query:
			row := [][]byte{[]byte("1")}
			if strings.Contains(query.String, "pg_postmaster_start_time") {
				row = [][]byte{[]byte(identity), fmt.Append(nil, pid), []byte("f"), []byte("150000")}
			}
			backend.Send(&pgproto3.RowDescription{Fields: slices.Repeat([]pgproto3.FieldDescription{{Name: []byte("text"), DataTypeOID: 25}}, len(row))})
			backend.Send(&pgproto3.DataRow{Values: row})
			backend.Send(&pgproto3.CommandComplete{CommandTag: []byte("SELECT 1")})
		default:
			return fmt.Errorf("no answer to %T", message)
		}
	}
}

func passOn(client net.Conn, startup *pgproto3.StartupMessage, serverAddr string) error {
	server, err := net.Dial("tcp", serverAddr)
	if err != nil {
		return err
	}
	frontend := pgproto3.NewFrontend(server, server)
	frontend.Send(startup)
	if err := frontend.Flush(); err != nil {
		server.Close()
		return err
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server) // either side may leave in any way
	return nil
}
