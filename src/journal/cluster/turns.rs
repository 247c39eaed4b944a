//! The order of inputs among agents. The first to find a version of a file ready gives it its rank.
//!
//! A turn is also the ticket for a claim, which uses it up. So an agent whose picture of a folder is
//! out of date cannot claim what another has dealt with since.

use std::{
    path::{Path, PathBuf},
    sync::atomic::Ordering::Relaxed,
};

use crate::{
    fault::Result,
    fs::Stamp,
    journal::{Claim, Journal, RuleId, Tx, db::params},
};

impl Journal {
    /// The rank of each of these inputs, which were just found ready in this order.
    /// If `is_strict`, the order outlives the process also where there is only one agent.
    pub fn turns(
        &self,
        rule: RuleId,
        inputs: &[(&Path, Stamp)],
        is_strict: bool,
    ) -> Result<Vec<i64>> {
        if self.member.get().is_none() {
            let first = self.ranks(inputs.len())?;
            if is_strict {
                self.line_up(rule, first, inputs)?;
            }
            return Ok((first..).take(inputs.len()).collect());
        }
        let ranks = "UPDATE rules SET last_rank = greatest(last_rank, ?2) + ?3 WHERE id = ?1
            RETURNING last_rank - ?3 + 1";
        let turn =
            "INSERT INTO turns (rule_id, path, size, mtime, rank) VALUES (?1, ?2, ?3, ?4, ?5)
            ON CONFLICT (rule_id, path) DO UPDATE SET size = ?3, mtime = ?4,
                rank = CASE WHEN turns.size = ?3 AND turns.mtime = ?4 THEN turns.rank ELSE ?5 END
            RETURNING rank";
        let mut all = Vec::new();
        // The other agents must wait for each transaction.
        for inputs in inputs.chunks(1000) {
            all.extend(self.write(false, |tx| {
                let floor = (tx.now()? * 1000).max(self.last_rank.load(Relaxed));
                let first = tx.insert(ranks, params![rule.0, floor, inputs.len() as i64])?;
                let params = (first..).zip(inputs).map(|(rank, (path, stamp))| {
                    params![rule.0, *path, stamp.size, stamp.mtime, rank].to_vec()
                });
                tx.one_each(turn, &params.collect::<Vec<_>>(), |row| row.get::<i64>(0))
            })?);
        }
        Ok(all.into_iter().flatten().collect())
    }

    /// Forgets the turns of files that are gone, so that one which comes back has a new one.
    pub fn drop_stale_turns(&self, rule: RuleId, is_there: &dyn Fn(&Path) -> bool) -> Result<()> {
        if self.member.get().is_none() {
            return Ok(());
        }
        let sql = "SELECT path, rank FROM turns WHERE rule_id = ?1";
        let mut turns: Vec<(PathBuf, i64)> =
            self.read(|tx| tx.all(sql, params![rule.0], |row| Ok((row.get(0)?, row.get(1)?))))?;
        turns.retain(|(path, _)| !is_there(path));
        let sql = "DELETE FROM turns WHERE rule_id = ?1 AND path = ?2 AND rank = ?3";
        turns.chunks(1000).try_for_each(|turns| {
            self.write(false, |tx| {
                turns
                    .iter()
                    .try_for_each(|(path, rank)| tx.send(sql, params![rule.0, &**path, *rank]))
            })
        })
    }
}

impl Claim<'_> {
    /// For each claim, whether its turn is still to come. With one agent it always is.
    pub(in crate::journal) fn have_turns(
        tx: &mut Tx<'_>,
        rule: RuleId,
        claims: &[Self],
    ) -> Result<Vec<bool>> {
        if !tx.is_shared() {
            return Ok(vec![true; claims.len()]);
        }
        let sql = "SELECT 1 FROM turns WHERE rule_id = ?1 AND path = ?2 AND rank = ?3";
        let params = claims.iter().map(|claim| params![rule.0, claim.path, claim.rank].to_vec());
        let found = tx.one_each(sql, &params.collect::<Vec<_>>(), |_| Ok(()))?;
        Ok(found.iter().map(Option::is_some).collect())
    }

    pub(in crate::journal) fn use_turn(&self, tx: &mut Tx<'_>, rule: RuleId) -> Result<()> {
        let sql = "DELETE FROM turns WHERE rule_id = ?1 AND path = ?2";
        if tx.is_shared() { tx.send(sql, params![rule.0, self.path]) } else { Ok(()) }
    }
}
