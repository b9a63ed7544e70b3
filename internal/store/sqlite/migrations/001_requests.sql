-- +goose Up

-- body is the request as JSON. The other columns repeat what is searched for. time is in microseconds.
CREATE TABLE requests (
  id         TEXT    NOT NULL UNIQUE,
  version    INTEGER NOT NULL,
  time       INTEGER NOT NULL,
  connection TEXT    NOT NULL,
  agent      TEXT    NOT NULL,
  kind       TEXT    NOT NULL,
  status     TEXT    NOT NULL,
  outcome    TEXT    NOT NULL,
  body       TEXT    NOT NULL
) STRICT;
CREATE INDEX requests_by_time ON requests (time);
CREATE INDEX requests_by_connection ON requests (connection, time);
CREATE INDEX requests_by_agent ON requests (agent, time);
CREATE INDEX requests_by_kind ON requests (kind, time);
CREATE INDEX requests_by_status ON requests (status, time);
CREATE INDEX requests_by_outcome ON requests (outcome, time);

-- Long SQL and values, which would otherwise be written again with each change of state.
CREATE TABLE texts (
  id         TEXT NOT NULL PRIMARY KEY,
  statements BLOB NOT NULL,
  original   BLOB NOT NULL
) STRICT;

CREATE TABLE epochs (
  connection TEXT    NOT NULL PRIMARY KEY,
  epoch      INTEGER NOT NULL
) STRICT;

-- One row: the number of the last record of activity.jsonl that the tables above have taken in.
CREATE TABLE trail (
  seq    INTEGER NOT NULL,
  checks INTEGER NOT NULL
) STRICT;
INSERT INTO trail VALUES (0, 0);
