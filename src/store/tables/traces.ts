export const TRACE_TABLES = `
CREATE TABLE traces (
  seq INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  run TEXT,
  info TEXT NOT NULL
) STRICT;
CREATE INDEX traces_by_run ON traces (run) WHERE run IS NOT NULL;

CREATE TABLE nodes (
  trace INTEGER NOT NULL REFERENCES traces ON DELETE CASCADE,
  position INTEGER NOT NULL,
  data TEXT NOT NULL,
  -- Little-endian arrays: tokens and mask_* are uint32; logprobs and advantages are float32.
  tokens BLOB,
  logprobs BLOB,
  advantages BLOB,
  experts BLOB,
  mask_ids BLOB,
  mask_counts BLOB,
  UNIQUE (trace, position)
) STRICT;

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
