-- +goose Up

-- The rows that one statement changed, as JSON. They are erased after undo.keep.
CREATE TABLE kept_rows (
  request TEXT    NOT NULL,
  step    INTEGER NOT NULL,
  time    INTEGER NOT NULL,
  body    BLOB    NOT NULL,
  PRIMARY KEY (request, step)
) STRICT;
CREATE INDEX kept_rows_by_time ON kept_rows (time);

-- The key of each changed row. It stays for as long as the request does.
CREATE TABLE row_keys (
  table_name  TEXT NOT NULL,
  row_key     TEXT NOT NULL,
  request     TEXT NOT NULL,
  schema_name TEXT NOT NULL,
  PRIMARY KEY (table_name, row_key, request, schema_name)
) STRICT, WITHOUT ROWID;

ALTER TABLE requests ADD COLUMN transaction_id TEXT AS (CASE WHEN json_valid(body) THEN body ->> 'transaction_id' END);
CREATE INDEX requests_by_transaction ON requests (transaction_id, time) WHERE transaction_id IS NOT NULL;
