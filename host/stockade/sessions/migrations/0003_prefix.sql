-- What a session's requests hold beside its messages, so that a later process can send the same prefix.
CREATE TABLE prefix_parts (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    body TEXT NOT NULL, -- JSON
    PRIMARY KEY (session_id, name)
);
