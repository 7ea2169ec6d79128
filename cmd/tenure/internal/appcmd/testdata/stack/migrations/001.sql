CREATE TABLE IF NOT EXISTS notes (id integer PRIMARY KEY);
-- A row for each run.
CREATE TABLE IF NOT EXISTS migrations (at timestamptz DEFAULT now());
INSERT INTO migrations DEFAULT VALUES;
