export const KEY_TABLES = `
-- A revoked key's row stays, so that its name, its traces and its adapters never pass to another by accident.
CREATE TABLE keys (
  name TEXT PRIMARY KEY COLLATE NOCASE,
  -- SHA-256 of the key, which is itself stored nowhere.
  digest BLOB NOT NULL UNIQUE,
  permit TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  revoked_at INTEGER
) STRICT;

CREATE TABLE tied_adapters (name TEXT PRIMARY KEY COLLATE NOCASE) STRICT;
`;
