-- The content of files and links, compressed, by its SHA-256. Known secrets are cut out of it first, and
-- `gaps` is a JSON list with the offset and the hash of each.
CREATE TABLE contents (digest TEXT PRIMARY KEY, data BLOB NOT NULL, gaps TEXT NOT NULL);

-- What each file held when it was last read. It spares reading it again while its stamp is the same.
CREATE TABLE files (path BLOB PRIMARY KEY, stamp TEXT NOT NULL, digest TEXT NOT NULL) WITHOUT ROWID;

-- A prompt is named by its entry's id, which a fork of the session keeps.
CREATE TABLE prompts (
    id TEXT PRIMARY KEY,
    updated REAL NOT NULL,
    -- The session in which it was undone, and where that conversation ended if it was rewound.
    undone_in TEXT NOT NULL DEFAULT '',
    rewound_from TEXT NOT NULL DEFAULT '',
    -- Whether the model has been told that it is undone.
    told INTEGER NOT NULL DEFAULT 0,
    expired INTEGER NOT NULL DEFAULT 0
);

-- A mode is st_mode, with the file's type, and 0 where there was nothing.
CREATE TABLE changes (
    number INTEGER PRIMARY KEY,
    prompt TEXT NOT NULL,
    path BLOB NOT NULL,
    old_mode INTEGER NOT NULL,
    old_digest TEXT NOT NULL,
    new_mode INTEGER NOT NULL,
    new_digest TEXT NOT NULL
);
CREATE INDEX changes_by_prompt ON changes (prompt);

-- What happened during a prompt and cannot be taken back.
CREATE TABLE omissions (
    prompt TEXT NOT NULL,
    reason TEXT NOT NULL,
    subject TEXT NOT NULL,
    PRIMARY KEY (prompt, reason, subject)
);
