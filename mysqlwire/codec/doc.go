// Package codec reads and writes the bytes of the MySQL protocol: packets, fields, values and the
// handshake. It holds no policy and no session's state. What it reads borrows the caller's bytes.
package codec
