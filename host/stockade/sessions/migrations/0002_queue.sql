CREATE TABLE queued_messages (
    position INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    id TEXT NOT NULL,
    body BLOB NOT NULL, -- a stockade.v1.Message
    UNIQUE (session_id, id)
);

-- A JSON list of the ids of the latest tool calls that have not begun to run.
ALTER TABLE sessions ADD COLUMN unstarted_calls TEXT NOT NULL DEFAULT '[]';
