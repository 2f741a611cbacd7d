export const RUN_TABLES = `
CREATE TABLE runs (
  id TEXT PRIMARY KEY,
  data TEXT NOT NULL
) STRICT;
`;
