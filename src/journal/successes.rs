//! When each rule last succeeded, and each glob of its `expect`. This outlasts `keep-history`.

use std::{collections::HashMap, path::PathBuf};

use jiff::Timestamp;

use super::{Journal, Tx, db::params, rules::RuleId};
use crate::fault::Result;

/// A glob that is new in `expect` is looked for among this many of the rule's latest inputs.
const SEARCHED_INPUTS: u64 = 50_000;

/// What a rule's deadlines are measured against. All times are on the journal's clock.
pub struct Successes {
    pub now: Timestamp,
    /// When the journal first saw the rule.
    pub first_seen: Timestamp,
    pub last: Option<Timestamp>,
    /// For each glob of `files` that the journal knows, the last success of an input that matches.
    pub of_globs: HashMap<String, Option<Timestamp>>,
}

impl Journal {
    pub fn successes(&self, rule: RuleId) -> Result<Successes> {
        self.read(|tx| {
            let now = tx.timestamp()?;
            let sql = "SELECT since, last_success FROM rules WHERE id = ?1";
            let known = tx.one(sql, params![rule.0], |row| Ok((row.get(0)?, row.get(1)?)))?;
            // In a dry run the journal may not know the rule.
            let (first_seen, last) = known.unwrap_or((now, None));
            let sql = "SELECT pattern, last_success FROM expected_files WHERE rule_id = ?1";
            let globs = tx.all(sql, params![rule.0], |row| Ok((row.get(0)?, row.get(1)?)))?;
            Ok(Successes { now, first_seen, last, of_globs: globs.into_iter().collect() })
        })
    }

    /// The inputs of the rule's latest runs that succeeded, each with the end of its run.
    pub fn successful_inputs(&self, rule: RuleId) -> Result<Vec<(PathBuf, Timestamp)>> {
        let sql = "SELECT path, started + duration_ms FROM runs JOIN run_inputs ON run_id = id
            WHERE rule_id = ?1 AND status = 'succeeded' ORDER BY id DESC LIMIT ?2";
        let params = params![rule.0, SEARCHED_INPUTS];
        self.look_up(|tx| tx.all(sql, params, |row| Ok((row.get(0)?, row.get(1)?))))
    }

    /// Notes a glob that is new in `expect`, with its last success so far.
    pub fn add_expected_glob(
        &self,
        rule: RuleId,
        glob: &str,
        last: Option<Timestamp>,
    ) -> Result<()> {
        let sql = "INSERT INTO expected_files (rule_id, pattern, last_success) VALUES (?1, ?2, ?3)
            ON CONFLICT DO NOTHING";
        let last = last.map(|time| time.as_millisecond());
        self.write(false, |tx| tx.send(sql, params![rule.0, glob, last]))
    }
}

/// Notes that a run has succeeded whose inputs match these globs of `expect`.
pub(super) fn note(tx: &mut Tx<'_>, rule: RuleId, globs: &[String], now: i64) -> Result<()> {
    tx.send("UPDATE rules SET last_success = ?2 WHERE id = ?1", params![rule.0, now])?;
    let sql = "INSERT INTO expected_files (rule_id, pattern, last_success) VALUES (?1, ?2, ?3)
        ON CONFLICT (rule_id, pattern) DO UPDATE SET last_success = ?3";
    globs.iter().try_for_each(|glob| tx.send(sql, params![rule.0, glob.as_str(), now]))
}
