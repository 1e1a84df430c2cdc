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
