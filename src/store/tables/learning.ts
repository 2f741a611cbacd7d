export const LEARNING_TABLES = `
CREATE TABLE adapters (
  name TEXT PRIMARY KEY,
  base_model TEXT NOT NULL,
  serving INTEGER
) STRICT;

CREATE TABLE versions (
  adapter TEXT NOT NULL REFERENCES adapters,
  number INTEGER NOT NULL,
  data TEXT NOT NULL,
  PRIMARY KEY (adapter, number)
) STRICT;
`;
