CREATE TABLE rules (
    id {serial},
    name TEXT NOT NULL UNIQUE,
    -- The absolute input globs, by which a renamed rule is known again.
    input TEXT NOT NULL,
    since BIGINT NOT NULL,
    last_success BIGINT,
    -- Whether it has been told that the rule is overdue.
    overdue BIGINT NOT NULL DEFAULT 0,
    -- In a shared journal: the last rank given out, and the session that alone may run the rule.
    last_rank BIGINT NOT NULL DEFAULT 0,
    holder TEXT
);

-- Input folders that a rule has seen, for `existing = "ignore"`.
CREATE TABLE folders (
    rule_id BIGINT NOT NULL,
    path TEXT NOT NULL,
    PRIMARY KEY (rule_id, path)
) {clustered};

-- Files in input folders that a rule has dealt with, or is dealing with.
CREATE TABLE inputs (
    rule_id BIGINT NOT NULL,
    path TEXT NOT NULL,
    state TEXT NOT NULL,
    size BIGINT NOT NULL,
    mtime BIGINT NOT NULL,
    ctime BIGINT NOT NULL,
    inode BIGINT NOT NULL,
    hash TEXT,
    run_id BIGINT,
    rank BIGINT,
    since BIGINT NOT NULL,
    crashes BIGINT NOT NULL DEFAULT 0,
    depth BIGINT NOT NULL DEFAULT 0,
    asked BIGINT NOT NULL DEFAULT 0,
    -- JSON: the stamp of the marker that has been used up, and of the checksum file that was read.
    marker TEXT,
    checksum TEXT,
    -- The folder whose disk the last attempt filled, and how much it had written.
    full_folder TEXT,
    full_bytes BIGINT,
    PRIMARY KEY (rule_id, path)
) {clustered};
CREATE INDEX inputs_asked ON inputs (rule_id) WHERE asked = 1;

-- Inputs that a marker has approved, until their run has ended.
CREATE TABLE approvals (
    rule_id BIGINT NOT NULL,
    path TEXT NOT NULL,
    -- JSON: the stamps of the input and of its marker.
    stamp TEXT NOT NULL,
    marker TEXT NOT NULL,
    PRIMARY KEY (rule_id, path)
) {clustered};

-- Files that `--once` saw before they had settled.
CREATE TABLE sightings (
    rule_id BIGINT NOT NULL,
    path TEXT NOT NULL,
    stamp TEXT NOT NULL,
    since BIGINT NOT NULL,
    PRIMARY KEY (rule_id, path)
) {clustered};

CREATE TABLE runs (
    id {serial},
    label TEXT NOT NULL,
    rule_id BIGINT NOT NULL,
    -- The order of inputs: a run never replaces what one of a higher rank published.
    rank BIGINT NOT NULL,
    -- Empty while an open run is anyone's to take.
    session TEXT NOT NULL,
    -- In a shared journal, the name of the agent that had the run last.
    agent TEXT,
    -- Only the holder of the latest attempt may change the run.
    attempt BIGINT NOT NULL,
    status TEXT NOT NULL,
    error TEXT,
    started BIGINT NOT NULL,
    duration_ms BIGINT NOT NULL DEFAULT 0,
    files BIGINT NOT NULL DEFAULT 0,
    bytes BIGINT NOT NULL DEFAULT 0,
    left_out BIGINT NOT NULL DEFAULT 0,
    retried BIGINT NOT NULL DEFAULT 0,
    -- The status that notifications were last queued for.
    told TEXT
);
CREATE INDEX runs_by_rule ON runs (rule_id, rank);
CREATE INDEX runs_by_status ON runs (status, id);
-- For the status page: its filters, and its chart.
CREATE INDEX runs_by_rule_and_status ON runs (rule_id, status, id);
CREATE INDEX runs_by_time ON runs (status, started, rule_id);

CREATE TABLE run_inputs (
    run_id BIGINT NOT NULL,
    path TEXT NOT NULL,
    -- JSON: pairs of where each file of the input lay, and where it was moved to.
    moved TEXT,
    PRIMARY KEY (run_id, path)
) {clustered};

-- A run with a plan is decided, and will be finished.
CREATE TABLE plans (
    run_id BIGINT PRIMARY KEY,
    plan TEXT NOT NULL
);

CREATE TABLE results (
    run_id BIGINT NOT NULL,
    number BIGINT NOT NULL,
    target TEXT,
    -- `path@location`, if the rule uses `target-data-uri`.
    uri TEXT,
    entry_path TEXT NOT NULL,
    size BIGINT,
    mtime BIGINT,
    action TEXT NOT NULL,
    detail TEXT,
    -- NULL if it is `entry_path`.
    source_entry TEXT,
    sha256 TEXT,
    input_path TEXT NOT NULL,
    PRIMARY KEY (run_id, number)
) {clustered};
CREATE INDEX results_by_target ON results (target);

-- Files that a rule published or moved to where some rule looks for inputs.
CREATE TABLE handovers (
    path TEXT PRIMARY KEY,
    rule_id BIGINT NOT NULL,
    size BIGINT NOT NULL,
    mtime BIGINT NOT NULL,
    -- How many runs lie between the file and the one that was dropped.
    depth BIGINT NOT NULL,
    -- When the file was last known to be there.
    seen BIGINT NOT NULL
) {clustered};
CREATE INDEX handovers_by_age ON handovers (seen);

-- For `duplicates = "skip"`.
CREATE TABLE deliveries (
    rule_id BIGINT NOT NULL,
    subdir TEXT NOT NULL,
    hash TEXT NOT NULL,
    run_id BIGINT NOT NULL,
    label TEXT NOT NULL,
    -- 0 if some of it was skipped. Then its duplicates are not deleted either.
    is_whole BIGINT NOT NULL,
    PRIMARY KEY (rule_id, subdir, hash)
) {clustered};

-- Folders that `replace-folder` made.
CREATE TABLE roots (
    path TEXT PRIMARY KEY,
    rule_id BIGINT NOT NULL,
    rank BIGINT NOT NULL,
    birth BIGINT,
    -- The birth of the folder before it, which is still there until the plan is applied.
    earlier_birth BIGINT
) {clustered};

-- The processes that share this journal. This table and the next two are empty in SQLite.
CREATE TABLE agents (
    session TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    expires BIGINT NOT NULL,
    -- The boot and the namespace in which `pid` names it.
    machine TEXT,
    pid BIGINT NOT NULL
) {clustered};

-- Inputs that some agent has found ready, and none has claimed.
CREATE TABLE turns (
    rule_id BIGINT NOT NULL,
    path TEXT NOT NULL,
    size BIGINT NOT NULL,
    mtime BIGINT NOT NULL,
    rank BIGINT NOT NULL,
    PRIMARY KEY (rule_id, path)
) {clustered};

-- Hashes of the names that runs are about to publish at.
CREATE TABLE reservations (
    name BIGINT PRIMARY KEY,
    -- 0 for the deletion of an old file, whose reservation `expires`.
    run_id BIGINT NOT NULL,
    session TEXT NOT NULL,
    expires BIGINT
) {clustered};
CREATE INDEX reservations_by_run ON reservations (run_id);

-- Folders in which a process keeps staging folders.
CREATE TABLE places (
    session TEXT NOT NULL,
    path TEXT NOT NULL,
    PRIMARY KEY (session, path)
) {clustered};

-- Mount points that files were published to or taken from.
CREATE TABLE mounts (
    path TEXT PRIMARY KEY
) {clustered};

-- Notifications that have not been delivered yet.
CREATE TABLE notices (
    id {serial},
    channel TEXT NOT NULL,
    rule TEXT NOT NULL,
    event TEXT NOT NULL,
    body TEXT NOT NULL,
    session TEXT NOT NULL,
    tries BIGINT NOT NULL DEFAULT 0,
    round BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX notices_in_turn ON notices (channel, round, id);

-- Files that are deleted once they are old enough, if they still have this size and mtime.
CREATE TABLE expiries (
    path TEXT PRIMARY KEY,
    rule_id BIGINT NOT NULL,
    run_id BIGINT NOT NULL,
    written BIGINT NOT NULL,
    is_moved BIGINT NOT NULL,
    size BIGINT NOT NULL,
    mtime BIGINT NOT NULL
) {clustered};
CREATE INDEX expiries_by_age ON expiries (rule_id, is_moved, written);
