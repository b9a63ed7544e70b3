-- +goose Up

-- The last request that took each statement of a plan: see store.Take.
CREATE TABLE plan_takes (
  plan    TEXT    NOT NULL,
  step    INTEGER NOT NULL,
  turn    INTEGER NOT NULL,
  request TEXT    NOT NULL,
  slot    INTEGER NOT NULL,
  PRIMARY KEY (plan, step)
) STRICT, WITHOUT ROWID;

-- The cards that a request can join when it is sent again.
CREATE INDEX cards_by_key ON requests (request_key, time) WHERE status IN ('pending', 'approved', 'rejected');
