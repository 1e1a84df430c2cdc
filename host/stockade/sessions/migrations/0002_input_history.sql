CREATE TABLE input_history (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace BLOB NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX input_history_by_workspace ON input_history (workspace, position);
