export const LEARNING_TABLES = `
CREATE TABLE adapters (
  -- A name is also a folder, and macOS and Windows ignore case in those.
  name TEXT PRIMARY KEY COLLATE NOCASE,
  base_model TEXT NOT NULL,
  serving INTEGER NOT NULL
) STRICT;

CREATE TABLE versions (
  adapter TEXT NOT NULL COLLATE NOCASE REFERENCES adapters,
  number INTEGER NOT NULL,
  data TEXT NOT NULL,
  PRIMARY KEY (adapter, number)
) STRICT;

CREATE TABLE feedback (
  seq INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  status TEXT NOT NULL,
  data TEXT NOT NULL
) STRICT;
CREATE INDEX feedback_pending ON feedback (seq) WHERE status = 'pending';
`;
