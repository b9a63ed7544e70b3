// Package codec reads and writes the bytes of the PostgreSQL protocol: frames, fields and values.
// It holds no policy and no session's state. What it reads borrows the caller's bytes.
package codec
