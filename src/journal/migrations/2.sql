-- Format 2. Each statement says what it adds to format 1.

-- A rule's name is no longer unique, since configuration files that share a journal have rules of their own.
CREATE TABLE new_rules (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL,
    -- The absolute input globs, by which a renamed rule is known again, and the target folders.
    input TEXT NOT NULL,
    target TEXT NOT NULL DEFAULT '',
    -- The configuration file, as a path from `state-dir`. NULL on a server, and for a rule of format 1.
    config TEXT,
    since BIGINT NOT NULL,
    last_success BIGINT,
    -- Whether it has been told that the rule is overdue.
    overdue BIGINT NOT NULL DEFAULT 0,
    -- In a shared journal: the last rank given out, and the session that alone may run the rule.
    last_rank BIGINT NOT NULL DEFAULT 0,
    holder TEXT
) {clustered};
INSERT INTO new_rules (id, name, input, since, last_success, overdue, last_rank, holder)
    SELECT id, name, input, since, last_success, overdue, last_rank, holder FROM rules;
DROP TABLE rules;
ALTER TABLE new_rules RENAME TO rules;

-- Where a SQLite journal was when an agent last used it. It has at most one row.
CREATE TABLE site (
    state_dir TEXT PRIMARY KEY
) {clustered};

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
-- Trouble of a rule that has been told: a missed deadline, or folders that are away.
CREATE TABLE alerts (
    rule_id BIGINT NOT NULL,
    subject TEXT NOT NULL,
    since BIGINT NOT NULL,
    -- The longest `stuck-after` whose recipients have been told, or -1.
    told BIGINT NOT NULL,
    PRIMARY KEY (rule_id, subject)
) {clustered};
ALTER TABLE rules DROP COLUMN overdue;

-- The globs of `files` in `expect`, each with the last success of an input that matches it.
CREATE TABLE expected_files (
    rule_id BIGINT NOT NULL,
    pattern TEXT NOT NULL,
    last_success BIGINT,
    PRIMARY KEY (rule_id, pattern)
) {clustered};

-- For `stuck-after`: since when a run is `retrying`, what has been told, and JSON for the notice.
ALTER TABLE runs ADD COLUMN retrying_since BIGINT;
ALTER TABLE runs ADD COLUMN stuck_told BIGINT NOT NULL DEFAULT -1;
ALTER TABLE runs ADD COLUMN facts TEXT;

-- JSON: the environment variables for a recipient that is a command.
ALTER TABLE notices ADD COLUMN variables TEXT;

-- The rows that `validate` has put into rejects files.
ALTER TABLE runs ADD COLUMN rejected_rows BIGINT NOT NULL DEFAULT 0;

-- The files in input folders that no rule takes, and that have been reported.
CREATE TABLE unmatched (
    path TEXT PRIMARY KEY,
    mtime BIGINT NOT NULL,
    -- When the file was last known to be there.
    seen BIGINT NOT NULL
) {clustered};

-- The last value of `${counter}`, and the run that used it up.
ALTER TABLE rules ADD COLUMN counter BIGINT;
ALTER TABLE rules ADD COLUMN counter_run BIGINT;

-- Files on their way to a server. `record` is JSON, and `owner` is a spool or the move of an input.
CREATE TABLE uploads (
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (owner, name)
) {clustered};

-- The copies in `state-dir` of inputs that lie on servers. `record` is JSON.
CREATE TABLE downloads (
    name TEXT PRIMARY KEY,
    path TEXT NOT NULL,
    record TEXT NOT NULL
) {clustered};
CREATE INDEX downloads_by_path ON downloads (path);

-- JSON: the other inputs that have gone into the file.
ALTER TABLE results ADD COLUMN merged TEXT;
