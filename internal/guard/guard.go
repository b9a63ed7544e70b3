// Package guard is the second guard: it keeps a database session read-only except while a permitted
// write runs. It follows the session's transaction and says which statements of the proxy's own go
// around the client's. The wire packages send them.
package guard

// SavepointPrefix starts the names of the guard's savepoints.
const SavepointPrefix = "writegate_"
