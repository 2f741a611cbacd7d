export const TRAINING_TABLES = `
CREATE TABLE trainings (
  seq INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  data TEXT NOT NULL
) STRICT;

CREATE TABLE training_steps (
  training TEXT NOT NULL REFERENCES trainings (id),
  step INTEGER NOT NULL,
  data TEXT NOT NULL,
  PRIMARY KEY (training, step)
) STRICT, WITHOUT ROWID;

-- Whose traces a training learns from. It outlives the traces, as the weights do.
CREATE TABLE training_users (
  user TEXT NOT NULL,
  training TEXT NOT NULL REFERENCES trainings (id),
  PRIMARY KEY (user, training)
) STRICT, WITHOUT ROWID;
`;
