-- +goose Up

-- What a request is found by, besides its own columns: see store.Term. time is the request's.
CREATE TABLE terms (
  term        TEXT    NOT NULL,
  time        INTEGER NOT NULL,
  request     TEXT    NOT NULL,
  schema_name TEXT    NOT NULL,
  PRIMARY KEY (term, time, request, schema_name)
) STRICT, WITHOUT ROWID;

-- The requests up to this rowid have no terms yet. The store gives them theirs when it opens.
ALTER TABLE trail ADD COLUMN unindexed INTEGER NOT NULL DEFAULT 0;
UPDATE trail SET unindexed = (SELECT coalesce(max(rowid), 0) FROM requests);
