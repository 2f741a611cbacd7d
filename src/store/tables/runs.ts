export const RUN_TABLES = `
CREATE TABLE runs (
  seq INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  data TEXT NOT NULL
) STRICT;

-- Written before the run's own row, which says that they are all there.
CREATE TABLE run_tasks (
  seq INTEGER PRIMARY KEY,
  run TEXT NOT NULL,
  id TEXT NOT NULL,
  cluster TEXT NOT NULL,
  shard INTEGER NOT NULL,
  data TEXT NOT NULL,
  UNIQUE (run, id)
) STRICT;
CREATE INDEX run_tasks_in_order ON run_tasks (run);

CREATE TABLE episodes (
  task INTEGER NOT NULL REFERENCES run_tasks,
  rollout INTEGER NOT NULL,
  -- A failed episode stays when another attempt takes its place. Only the last attempt counts.
  attempt INTEGER NOT NULL,
  data TEXT NOT NULL,
  UNIQUE (task, rollout, attempt)
) STRICT;
`;
