export const LEARNING_TABLES = `
CREATE TABLE adapters (
  -- A name is also a folder, and macOS and Windows ignore case in those.
  name TEXT PRIMARY KEY COLLATE NOCASE,
  base_model TEXT NOT NULL,
  -- The version that the next update builds on, which serves unless another is pinned. 0 is the base model.
  head INTEGER NOT NULL DEFAULT 0,
  pinned INTEGER,
  -- The rank, alpha and targets of its first version, where they were chosen.
  shape TEXT,
  -- The row stays, so that no version's number, and so no folder's path, is ever used twice.
  deleted INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE aliases (
  -- With each run of other signs than letters, digits, ".", "_" and "-" turned into "-".
  name TEXT PRIMARY KEY COLLATE NOCASE,
  spelling TEXT NOT NULL,
  adapter TEXT NOT NULL COLLATE NOCASE REFERENCES adapters,
  deleted INTEGER NOT NULL
) STRICT;

CREATE TABLE versions (
  adapter TEXT NOT NULL COLLATE NOCASE REFERENCES adapters,
  number INTEGER NOT NULL,
  pruned INTEGER NOT NULL DEFAULT 0,
  data TEXT NOT NULL,
  PRIMARY KEY (adapter, number)
) STRICT;

CREATE TABLE feedback (
  seq INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  status TEXT NOT NULL,
  adapter TEXT NOT NULL COLLATE NOCASE,
  trace TEXT NOT NULL,
  data TEXT NOT NULL,
  -- Apart from the rest, since it holds a whole prompt.
  sample TEXT
) STRICT;
CREATE INDEX feedback_pending ON feedback (seq) WHERE status = 'pending';
CREATE INDEX feedback_by_adapter ON feedback (adapter);
CREATE INDEX feedback_by_trace ON feedback (trace);

CREATE TABLE idempotency_keys (
  key TEXT PRIMARY KEY,
  -- Of the request's body.
  digest TEXT NOT NULL,
  feedback TEXT NOT NULL
) STRICT;

CREATE TABLE updates (
  seq INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  adapter TEXT NOT NULL COLLATE NOCASE,
  data TEXT NOT NULL
) STRICT;
CREATE INDEX updates_by_adapter ON updates (adapter);

-- Runs of the harness that measures how well preferences are learnt.
CREATE TABLE trials (
  seq INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  data TEXT NOT NULL
) STRICT;
`;
