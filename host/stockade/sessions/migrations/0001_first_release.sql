CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    workspace BLOB NOT NULL,
    name TEXT NOT NULL,
    parent_id TEXT NOT NULL,
    subagent INTEGER NOT NULL,
    archived INTEGER NOT NULL,
    created REAL NOT NULL,
    updated REAL NOT NULL,
    leaf_id TEXT NOT NULL,
    opening TEXT NOT NULL DEFAULT ''
);
CREATE INDEX sessions_by_workspace ON sessions (workspace, updated);

CREATE TABLE entries (
    position INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    id TEXT NOT NULL,
    body BLOB NOT NULL, -- a stockade.v1.Entry
    source TEXT NOT NULL DEFAULT '', -- of the extension whose custom entry it is
    charged INTEGER NOT NULL DEFAULT 0, -- the bytes counted against that extension's storage
    UNIQUE (session_id, id)
);

CREATE TABLE extension_storage (
    source TEXT NOT NULL,
    space TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (source, space, key)
);

CREATE TRIGGER refund_storage AFTER DELETE ON entries WHEN old.charged > 0
BEGIN
    UPDATE extension_storage SET value = max(0, value - old.charged)
    WHERE source = old.source AND space = 'host' AND key = 'bytes';
END;

CREATE TABLE input_history (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace BLOB NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX input_history_by_workspace ON input_history (workspace, position);

CREATE TABLE context_files (
    position INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    path TEXT NOT NULL,
    read_only INTEGER NOT NULL,
    extension TEXT NOT NULL, -- whose grants it is read under, or empty for the user
    UNIQUE (session_id, path)
);

CREATE TABLE todos (
    position INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    completed INTEGER NOT NULL,
    UNIQUE (session_id, name)
);

CREATE TABLE memories (
    id TEXT PRIMARY KEY,
    workspace BLOB NOT NULL, -- empty unless the scope is project
    scope TEXT NOT NULL,
    type INTEGER NOT NULL, -- a stockade.v1.MemoryType
    content TEXT NOT NULL,
    session_id TEXT NOT NULL,
    created REAL NOT NULL,
    vector BLOB, -- little-endian float32, filled in by the first search that needs it
    vector_model TEXT
);
CREATE INDEX memories_by_scope ON memories (workspace, scope);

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
