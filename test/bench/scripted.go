package main

import (
	"fmt"
	"io"
	"net"
	"os"

	"github.com/jackc/pgx/v5/pgproto3"
)

// scriptedName is the application_name of the sessions that the script answers.
const scriptedName = "scripted"

// startScriptedPostgres stands in for thousands of server processes. Other sessions, such as the one
// that reads the catalog, are passed on to the real server.
func startScriptedPostgres(serverAddr string) (net.Listener, error) {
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
				if err := serveScripted(conn, serverAddr, pid); err != nil {
					fmt.Fprintln(os.Stderr, "the scripted server:", err)
				}
			}()
		}
	}()
	return listener, nil
}

func serveScripted(conn net.Conn, serverAddr string, pid uint32) error {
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
		switch message, _ := backend.Receive(); message.(type) {
		case nil, *pgproto3.Terminate:
			return nil
		case *pgproto3.Query:
			backend.Send(&pgproto3.RowDescription{Fields: []pgproto3.FieldDescription{{Name: []byte("one"), DataTypeOID: 23}}})
			backend.Send(&pgproto3.DataRow{Values: [][]byte{[]byte("1")}})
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
