/** A message's row in `message_text` is its trace's `seq` times this, plus its position. */
export const MESSAGES_PER_TRACE = 2 ** 20;

// Writers of traces never touch these tables. The dashboard fills them when the server has time.
export const SEARCH_TABLES = `
-- It keeps the words' places, and no copy of the text.
CREATE VIRTUAL TABLE message_text USING fts5 (text, content = '', contentless_delete = 1);

-- The rowid of the last node that has been indexed.
CREATE TABLE indexed_nodes (last INTEGER NOT NULL) STRICT;
INSERT INTO indexed_nodes VALUES (0);

CREATE TRIGGER forget_text AFTER DELETE ON nodes BEGIN
  DELETE FROM message_text WHERE rowid = old.trace * ${MESSAGES_PER_TRACE} + old.position;
  -- SQLite gives the highest rowids out again.
  UPDATE indexed_nodes SET last = min(last, coalesce((SELECT max(rowid) FROM nodes), 0));
END;
`;
