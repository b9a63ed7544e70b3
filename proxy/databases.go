package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"writegate/internal/config"
)

// databasesFile says which database each connection led to when the proxy last ran.
const databasesFile = "databases.json"

// Permission to write to one database is none to write to another, so a connection that comes to
// lead elsewhere is locked. The user counts too, because some providers choose the database by it.

func databaseOf(u config.Upstream) string {
	return fmt.Sprintf("%s://%s@%s/%s", u.Dialect, url.User(u.User), u.Address(), u.Database)
}

// leadsTo reports whether an entry of the file names the upstream's database. An entry without a
// user is compared by the rest.
func leadsTo(entry string, u config.Upstream) bool {
	return entry == databaseOf(u) || entry == fmt.Sprintf("%s://%s/%s", u.Dialect, u.Address(), u.Database)
}

func (c *connection) lockMoved(reason string) {
	if c.Access().Shut() {
		return
	}
	if err := c.Lock("", reason); err != nil {
		c.Log.Error("the lock could not be saved", "error", err)
	}
}

// lockMovedSinceLastRun locks every connection if the file is there but cannot be read.
func (s *Server) lockMovedSinceLastRun() {
	var before map[string]string
	text, err := os.ReadFile(filepath.Join(s.config().StateDir, databasesFile))
	if err == nil {
		err = json.Unmarshal(text, &before)
	}
	for _, c := range s.state.Load().connections {
		switch was, known := before[c.Name]; {
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			c.lockMoved(databasesFile + " cannot be read: " + err.Error())
		case known && !leadsTo(was, c.Upstream):
			c.lockMoved("its database changed while the proxy was stopped")
		}
	}
}

// shareDatabases tells a shared store where each connection leads, once. A new proxy may have no file to go by.
func (s *Server) shareDatabases() {
	cluster := s.gate.Cluster()
	for _, c := range s.state.Load().connections {
		if cluster == nil || c.shared.Load() {
			continue
		}
		moved, err := cluster.NoteDatabase(context.Background(), c.Name, databaseOf(c.Upstream))
		if err != nil {
			continue // the sweep tries again
		}
		if moved {
			c.RecordAction("", "lock", "a proxy's config leads it to another database")
		}
		c.shared.Store(true)
	}
}

func (s *Server) noteDatabases() {
	s.shareDatabases()
	now := map[string]string{}
	for _, c := range s.state.Load().connections {
		now[c.Name] = databaseOf(c.Upstream)
	}
	text, _ := json.Marshal(now) // Strings always encode.
	dir := s.config().StateDir
	if err := renameio.WriteFile(filepath.Join(dir, databasesFile), text, 0o600, renameio.WithTempDir(dir)); err != nil {
		s.parts.Log.Error(databasesFile+" could not be saved", "error", err)
	}
}
