-- +goose Up

-- request_key is the same for a request that is sent again. Older rows and operators' actions have none.
ALTER TABLE requests ADD COLUMN request_key TEXT;
CREATE INDEX requests_by_key ON requests (request_key, time) WHERE request_key IS NOT NULL;
