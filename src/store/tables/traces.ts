export const TRACE_TABLES = `
CREATE TABLE traces (
  seq INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  run TEXT,
  info TEXT NOT NULL
) STRICT;
CREATE INDEX traces_by_run ON traces (run) WHERE run IS NOT NULL;

-- The bulk of a long message, which any number of nodes share.
CREATE TABLE bodies (
  id INTEGER PRIMARY KEY,
  digest BLOB NOT NULL UNIQUE,
  -- JSON, compressed with brotli.
  text BLOB NOT NULL,
  tokens BLOB
) STRICT;

CREATE TABLE nodes (
  trace INTEGER NOT NULL REFERENCES traces ON DELETE CASCADE,
  position INTEGER NOT NULL,
  data TEXT NOT NULL,
  body INTEGER REFERENCES bodies,
  -- Unsigned LEB128, here or in the body.
  tokens BLOB,
  -- Little-endian arrays: logprobs and advantages are float32; mask_* are uint32.
  logprobs BLOB,
  advantages BLOB,
  experts BLOB,
  mask_ids BLOB,
  mask_counts BLOB,
  UNIQUE (trace, position)
) STRICT;
CREATE INDEX nodes_by_body ON nodes (body) WHERE body IS NOT NULL;
CREATE TRIGGER forget_body AFTER DELETE ON nodes WHEN old.body IS NOT NULL BEGIN
  DELETE FROM bodies WHERE id = old.body AND NOT EXISTS (SELECT 1 FROM nodes WHERE body = old.body);
END;

CREATE TABLE calls (
  trace INTEGER NOT NULL REFERENCES traces ON DELETE CASCADE,
  position INTEGER NOT NULL,
  id TEXT NOT NULL,
  -- A digest of the caller and of the conversation up to this reply, by which an unnamed call finds its trace.
  continuation BLOB,
  -- A digest of the reply's visible text, by which feedback that has no id finds it.
  said BLOB,
  data TEXT NOT NULL,
  UNIQUE (trace, position)
) STRICT;
CREATE INDEX calls_by_id ON calls (id);
CREATE INDEX calls_by_continuation ON calls (continuation) WHERE continuation IS NOT NULL;
CREATE INDEX calls_by_text ON calls (said) WHERE said IS NOT NULL;

-- The ids that a provider gave to the parts of a relayed reply, which a later request may refer to.
CREATE TABLE reply_items (
  id TEXT PRIMARY KEY,
  trace INTEGER NOT NULL REFERENCES traces ON DELETE CASCADE,
  call TEXT NOT NULL
) STRICT;
CREATE INDEX reply_items_by_trace ON reply_items (trace);

CREATE TABLE policy_versions (
  model TEXT PRIMARY KEY,
  version TEXT NOT NULL
) STRICT;
`;
