package main

import "slices"

// skipped are the cases that dial something other than the endpoint that they are given. Read a new
// release's tests for more of them when a driver is upgraded.
var skipped = map[string][]string{
	"regress": {
		"subscription", // the server's worker dials the machine's default socket
	},
	"pgx": {
		"pgconn.TestConnectWithFallback",                                             // port 1
		"pgx.TestTraceConnect", "tracelog.TestLogConnect", "tracelog.TestLogAcquire", // a socket in /invalid
	},
	"mysql": {
		"mysql.TestUnixSocketAuthFail", // the server's socket, around the proxy
	},
}

func dialsElsewhere(suite, name string) bool { return slices.Contains(skipped[suite], name) }
