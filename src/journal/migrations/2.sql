-- Format 2. Each statement says what it adds to format 1.

-- Files that a rule published which deletes its inputs. No rule replaces one unless `overwrite` says so.
CREATE TABLE last_copies (
    path TEXT PRIMARY KEY,
    -- When the file was last known to be there.
    seen BIGINT NOT NULL
) {clustered};
CREATE INDEX last_copies_by_age ON last_copies (seen);

-- The id of a decided run of this input that had to be made again. `load` knows its rows by that id.
ALTER TABLE inputs ADD COLUMN remake_of TEXT;
