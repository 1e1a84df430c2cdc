CREATE TABLE provider_names (
    name TEXT PRIMARY KEY,
    source TEXT NOT NULL
);

CREATE TABLE provider_states (
    session_id TEXT PRIMARY KEY REFERENCES sessions (id) ON DELETE CASCADE,
    source TEXT NOT NULL,
    model TEXT NOT NULL,
    seen INTEGER NOT NULL, -- how many messages the state covers
    digest BLOB NOT NULL, -- of those messages
    state TEXT NOT NULL
);
