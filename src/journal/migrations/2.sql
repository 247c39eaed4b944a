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

-- For a file of a moved input, where the file that names the input went. `keep-moved` counts these.
ALTER TABLE expiries ADD COLUMN input TEXT;
UPDATE expiries SET input = path WHERE is_moved = 1;
-- A run now takes the files that it delivers off the lists of other rules. Format 1 left that to the history.
DELETE FROM expiries WHERE EXISTS (SELECT 1 FROM results JOIN runs ON runs.id = results.run_id
    WHERE results.target = expiries.path AND results.run_id > expiries.run_id AND runs.rule_id <> expiries.rule_id);

-- When the first of the inputs that a `collect` rule is gathering was ready.
ALTER TABLE rules ADD COLUMN window_opened BIGINT;
