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
