-- A dump of a journal in format 2, from a process that was killed just after it decided its third run.
-- Never change it. Birth times are left out, as on a file system that keeps none.
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE folders (
    rule_id BIGINT NOT NULL,
    path TEXT NOT NULL,
    PRIMARY KEY (rule_id, path)
) WITHOUT ROWID;
INSERT INTO folders VALUES(1,'{site}/kept');
INSERT INTO folders VALUES(2,'{site}/moved');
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
    full_bytes BIGINT, remake_of TEXT,
    PRIMARY KEY (rule_id, path)
) WITHOUT ROWID;
INSERT INTO inputs VALUES(1,'{site}/kept/a.txt','done',5,1000000000000,1798721189511201422,10011822,'c9cbc8166703d7b011d9552b2b5188a5',1,1798721189541000,1798721189551,0,0,0,NULL,NULL,NULL,NULL,NULL);
INSERT INTO inputs VALUES(1,'{site}/kept/b.zip','done',6,2000000000000,1798721189514512610,10011823,'6bbfcce60975af2a39c3f7f9f3c8d363',2,1798721189541001,1798721189550,0,0,0,NULL,NULL,NULL,NULL,NULL);
INSERT INTO inputs VALUES(2,'{site}/moved/a.txt','running',6,3000000000000,1798721189555201419,10011833,NULL,3,1798721189571000,1798721189571,0,0,0,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE approvals (
    rule_id BIGINT NOT NULL,
    path TEXT NOT NULL,
    -- JSON: the stamps of the input and of its marker.
    stamp TEXT NOT NULL,
    marker TEXT NOT NULL,
    PRIMARY KEY (rule_id, path)
) WITHOUT ROWID;
CREATE TABLE sightings (
    rule_id BIGINT NOT NULL,
    path TEXT NOT NULL,
    stamp TEXT NOT NULL,
    since BIGINT NOT NULL,
    PRIMARY KEY (rule_id, path)
) WITHOUT ROWID;
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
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
, retrying_since BIGINT, stuck_told BIGINT NOT NULL DEFAULT -1, facts TEXT, rejected_rows BIGINT NOT NULL DEFAULT 0);
INSERT INTO runs VALUES(1,'20261231-124629-1',1,1798721189541000,'6fdce066cd55',NULL,1,'succeeded',NULL,1798721189541,10,1,5,0,0,NULL,NULL,-1,NULL,0);
INSERT INTO runs VALUES(2,'20261231-124629-2',1,1798721189541001,'6fdce066cd55',NULL,1,'failed','b.zip: cannot detect archive format: the content is not zip, which its name or `format` says; check what was sent, and that `format`, `input` and `when` fit it',1798721189548,2,0,0,0,0,NULL,NULL,-1,NULL,0);
INSERT INTO runs VALUES(3,'20261231-124629-3',2,1798721189571000,'7e2ae05d1388',NULL,1,'running',NULL,1798721189571,0,0,0,0,0,NULL,NULL,-1,NULL,0);
CREATE TABLE run_inputs (
    run_id BIGINT NOT NULL,
    path TEXT NOT NULL,
    -- JSON: pairs of where each file of the input lay, and where it was moved to.
    moved TEXT,
    PRIMARY KEY (run_id, path)
) WITHOUT ROWID;
INSERT INTO run_inputs VALUES(1,'{site}/kept/a.txt',NULL);
INSERT INTO run_inputs VALUES(2,'{site}/kept/b.zip',NULL);
INSERT INTO run_inputs VALUES(3,'{site}/moved/a.txt',NULL);
CREATE TABLE plans (
    run_id BIGINT PRIMARY KEY,
    plan TEXT NOT NULL
);
INSERT INTO plans VALUES(3,'{"rule":"moves","status":"succeeded","error":null,"files":1,"bytes":6,"left_out":0,"rejected_rows":0,"counter":0,"durable":true,"feeds":false,"facts":{"targets":[],"variables":{},"expected":[]},"stagings":[{"path":"{site}/out/.dropwright-7e2ae05d1388-1","home_birth":null}],"has_open_transactions":false,"outputs":[{"from":"{site}/out/.dropwright-7e2ae05d1388-1/a.txt","to":"{site}/out/a.txt","trusted":{trusted},"how":{"backup":{"to":"{site}/out/a.txt.~1~"}}}],"appended":[],"reports":[],"markers":[],"inputs":[{"path":"{site}/moved/a.txt","hash":"885b08846244feb4e13dcb4be2a53071","marker":null,"is_delivered":true,"volumes":[{"path":"{site}/moved/a.txt","identity":{"stamp":{"size":6,"mtime":3000000000000,"ctime":1798721189555201419,"inode":10011833},"birth":null,"hash":"885b08846244feb4e13dcb4be2a53071"},"token":"7e2ae05d1388-3-0-0","to":{"path":"{site}/done/a.txt","trusted":{trusted},"folder_mode":{"at-most":493}},"part":"file","ignores_mtime":true}],"companions":[],"copies":[]}],"still_staged":0}');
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
    input_path TEXT NOT NULL, merged TEXT,
    PRIMARY KEY (run_id, number)
) WITHOUT ROWID;
INSERT INTO results VALUES(1,0,'{site}/out/a.txt',NULL,'a.txt',5,1000,'created',NULL,NULL,NULL,'{site}/kept/a.txt',NULL);
INSERT INTO results VALUES(2,0,NULL,NULL,'b.zip',6,2000,'failed','cannot detect archive format: the content is not zip, which its name or `format` says; check what was sent, and that `format`, `input` and `when` fit it',NULL,NULL,'{site}/kept/b.zip',NULL);
INSERT INTO results VALUES(3,0,'{site}/out/a.txt',NULL,'a.txt',6,3000,'replaced',NULL,NULL,NULL,'{site}/moved/a.txt',NULL);
CREATE TABLE handovers (
    path TEXT PRIMARY KEY,
    rule_id BIGINT NOT NULL,
    size BIGINT NOT NULL,
    mtime BIGINT NOT NULL,
    -- How many runs lie between the file and the one that was dropped.
    depth BIGINT NOT NULL,
    -- When the file was last known to be there.
    seen BIGINT NOT NULL
) WITHOUT ROWID;
CREATE TABLE deliveries (
    rule_id BIGINT NOT NULL,
    subdir TEXT NOT NULL,
    hash TEXT NOT NULL,
    run_id BIGINT NOT NULL,
    label TEXT NOT NULL,
    -- 0 if some of it was skipped. Then its duplicates are not deleted either.
    is_whole BIGINT NOT NULL,
    PRIMARY KEY (rule_id, subdir, hash)
) WITHOUT ROWID;
CREATE TABLE roots (
    path TEXT PRIMARY KEY,
    rule_id BIGINT NOT NULL,
    rank BIGINT NOT NULL,
    birth BIGINT,
    -- The birth of the folder before it, which is still there until the plan is applied.
    earlier_birth BIGINT
) WITHOUT ROWID;
CREATE TABLE agents (
    session TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    expires BIGINT NOT NULL,
    -- The boot and the namespace in which `pid` names it.
    machine TEXT,
    pid BIGINT NOT NULL
) WITHOUT ROWID;
CREATE TABLE turns (
    rule_id BIGINT NOT NULL,
    path TEXT NOT NULL,
    size BIGINT NOT NULL,
    mtime BIGINT NOT NULL,
    rank BIGINT NOT NULL,
    PRIMARY KEY (rule_id, path)
) WITHOUT ROWID;
CREATE TABLE reservations (
    name BIGINT PRIMARY KEY,
    -- 0 for the deletion of an old file, whose reservation `expires`.
    run_id BIGINT NOT NULL,
    session TEXT NOT NULL,
    expires BIGINT
) WITHOUT ROWID;
CREATE TABLE places (
    session TEXT NOT NULL,
    path TEXT NOT NULL,
    PRIMARY KEY (session, path)
) WITHOUT ROWID;
INSERT INTO places VALUES('7e2ae05d1388','{site}/out');
CREATE TABLE mounts (
    path TEXT PRIMARY KEY
) WITHOUT ROWID;
CREATE TABLE notices (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    channel TEXT NOT NULL,
    rule TEXT NOT NULL,
    event TEXT NOT NULL,
    body TEXT NOT NULL,
    session TEXT NOT NULL,
    tries BIGINT NOT NULL DEFAULT 0,
    round BIGINT NOT NULL DEFAULT 0
, variables TEXT);
CREATE TABLE expiries (
    path TEXT PRIMARY KEY,
    rule_id BIGINT NOT NULL,
    run_id BIGINT NOT NULL,
    written BIGINT NOT NULL,
    is_moved BIGINT NOT NULL,
    size BIGINT NOT NULL,
    mtime BIGINT NOT NULL
, input TEXT) WITHOUT ROWID;
CREATE TABLE "rules" (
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
    last_rank BIGINT NOT NULL DEFAULT 0,
    holder TEXT
, window_opened BIGINT, counter BIGINT, counter_run BIGINT) WITHOUT ROWID;
INSERT INTO rules VALUES(1,'keeps','{site}/kept/*','{site}/out','../dropwright.toml',1798721189537,1798721189551,0,NULL,NULL,NULL,NULL);
INSERT INTO rules VALUES(2,'moves','{site}/moved/*','{site}/out','../dropwright.toml',1798721189537,NULL,0,NULL,NULL,NULL,NULL);
CREATE TABLE site (
    state_dir TEXT PRIMARY KEY
) WITHOUT ROWID;
INSERT INTO site VALUES('{site}/.dropwright');
CREATE TABLE last_copies (
    path TEXT PRIMARY KEY,
    -- When the file was last known to be there.
    seen BIGINT NOT NULL
) WITHOUT ROWID;
CREATE TABLE alerts (
    rule_id BIGINT NOT NULL,
    subject TEXT NOT NULL,
    since BIGINT NOT NULL,
    -- The longest `stuck-after` whose recipients have been told, or -1.
    told BIGINT NOT NULL,
    PRIMARY KEY (rule_id, subject)
) WITHOUT ROWID;
CREATE TABLE expected_files (
    rule_id BIGINT NOT NULL,
    pattern TEXT NOT NULL,
    last_success BIGINT,
    PRIMARY KEY (rule_id, pattern)
) WITHOUT ROWID;
CREATE TABLE unmatched (
    path TEXT PRIMARY KEY,
    mtime BIGINT NOT NULL,
    -- When the file was last known to be there.
    seen BIGINT NOT NULL
) WITHOUT ROWID;
CREATE TABLE uploads (
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (owner, name)
) WITHOUT ROWID;
CREATE TABLE downloads (
    name TEXT PRIMARY KEY,
    path TEXT NOT NULL,
    record TEXT NOT NULL
) WITHOUT ROWID;
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('runs',3);
CREATE INDEX inputs_asked ON inputs (rule_id) WHERE asked = 1;
CREATE INDEX runs_by_rule ON runs (rule_id, rank);
CREATE INDEX runs_by_status ON runs (status, id);
CREATE INDEX runs_by_rule_and_status ON runs (rule_id, status, id);
CREATE INDEX runs_by_time ON runs (status, started, rule_id);
CREATE INDEX results_by_target ON results (target);
CREATE INDEX handovers_by_age ON handovers (seen);
CREATE INDEX reservations_by_run ON reservations (run_id);
CREATE INDEX notices_in_turn ON notices (channel, round, id);
CREATE INDEX expiries_by_age ON expiries (rule_id, is_moved, written);
CREATE INDEX last_copies_by_age ON last_copies (seen);
CREATE INDEX downloads_by_path ON downloads (path);
COMMIT;
