package engine

import "fmt"

// Denial is an error of the proxy's own, as a client gets it.
type Denial struct {
	Code Code
	// Text says what happened and what to do next, without the prefix.
	Text string
	// Position is the place of a syntax error, in characters from 1, or 0.
	Position int
}

// Deny makes a denial.
func Deny(code Code, format string, args ...any) *Denial {
	return &Denial{Code: code, Text: fmt.Sprintf(format, args...)}
}

// DenialPrefix starts the message of every denial.
const DenialPrefix = "writegate: "

func (d *Denial) Error() string { return DenialPrefix + d.Text }

// Code is a denial's error code in each protocol.
type Code struct {
	SQLState   string
	MySQL      uint16
	MySQLState string
}

// The codes.
var (
	Locked          = Code{"25006", 1792, "25006"}
	Rejected        = Code{"42501", 1227, "42000"}
	StillWaiting    = Code{"55P03", 1205, "HY000"}
	Cancelled       = Code{"57014", 1317, "70100"}
	Aborted         = Code{"25P02", 1792, "25006"}
	BadSyntax       = Code{"42601", 1064, "42000"}
	BadEncoding     = Code{"22021", 1300, "HY000"}
	TooComplex      = Code{"54001", 1436, "HY000"}
	TooLarge        = Code{"54000", 1153, "08S01"}
	Overloaded      = Code{"53200", 1041, "HY000"}
	Unrecorded      = Code{"58030", 1026, "HY000"}
	NoSuchStatement = Code{"26000", 1243, "HY000"}
	NoSuchFunction  = Code{"42883", 1305, "42000"}
	Unsupported     = Code{"0A000", 1235, "42000"}
	BadProtocol     = Code{"08P01", 1047, "08S01"}
	BadLogin        = Code{"28P01", 1045, "28000"}
	NeedsTLS        = Code{"28000", 3159, "HY000"}
	WrongDatabase   = Code{"3D000", 1044, "42000"}
	TooManySessions = Code{"53300", 1040, "08004"}
	UpstreamDown    = Code{"08006", 1158, "08S01"}
	IdleTooLong     = Code{"25P03", 4031, "HY000"}
	Terminated      = Code{"57P01", 1053, "08S01"}
)

// Denials that both protocols give.
var (
	ErrCancelled = Deny(Cancelled, "the request was cancelled while it waited for approval, and did not run")
	ErrTooLarge  = Deny(TooLarge, "the request is larger than %d MiB; send it in smaller parts", MaxRequestBytes>>20)
	ErrNeedsTLS  = Deny(NeedsTLS, "this connection needs TLS; turn it on in the client")
	ErrUpstream  = Deny(UpstreamDown, "the database cannot be reached; try again, or ask an operator to read the proxy's log")
)
