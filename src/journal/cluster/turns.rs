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
    journal::{Claim, Journal, RuleId, Tx, db::params, lock_order},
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
        // The rule's row stays locked during each transaction.
        for inputs in inputs.chunks(1000) {
            all.extend(self.write(false, |tx| {
                let floor = (tx.now()? * 1000).max(self.last_rank.load(Relaxed));
                let first = tx.insert(ranks, params![rule.0, floor, inputs.len() as i64])?;
                let mut sorted: Vec<_> = (first..).zip(inputs).collect();
                sorted.sort_by_key(|(_, input)| lock_order(input.0));
                let params = sorted.iter().map(|(rank, (path, stamp))| {
                    params![rule.0, *path, stamp.size, stamp.mtime, *rank].to_vec()
                });
                let given = tx.one_each(turn, &params.collect::<Vec<_>>(), |row| row.get(0))?;
                let mut ranks: Vec<(i64, Option<i64>)> =
                    sorted.iter().map(|input| input.0).zip(given).collect();
                ranks.sort_unstable();
                Ok(ranks)
            })?);
        }
        Ok(all.into_iter().filter_map(|(_, given)| given).collect())
    }

    /// Forgets the turns of files that are gone, so that one which comes back has a new one.
    pub fn drop_stale_turns(&self, rule: RuleId, is_there: &dyn Fn(&Path) -> bool) -> Result<()> {
        if self.member.get().is_none() {
            return Ok(());
        }
        let sql = "SELECT path, rank FROM turns WHERE rule_id = ?1";
        let mut turns: Vec<(PathBuf, i64)> =
            self.look_up(|tx| tx.all(sql, params![rule.0], |row| Ok((row.get(0)?, row.get(1)?))))?;
        turns.retain(|(path, _)| !is_there(path));
        turns.sort_by(|a, b| lock_order(&a.0).cmp(lock_order(&b.0)));
        let sql = "DELETE FROM turns WHERE rule_id = ?1 AND path = ?2 AND rank = ?3";
        turns.chunks(1000).try_for_each(|turns| {
            self.write(false, |tx| {
                turns
                    .iter()
                    .try_for_each(|(path, rank)| tx.send(sql, params![rule.0, &**path, *rank]))
            })
        })
    }

    /// Locks the turn of each input until the transaction ends, so that no other agent claims it
    /// meanwhile. An input that has no turn gets an empty one for that.
    pub(in crate::journal) fn lock_turns(
        &self,
        tx: &mut Tx<'_>,
        claims: &[(RuleId, &Claim)],
    ) -> Result<Vec<Turn>> {
        if !tx.is_shared() {
            return Ok(vec![Turn::ToCome; claims.len()]);
        }
        let sql = "INSERT INTO turns (rule_id, path, size, mtime, rank) SELECT ?1, ?2, 0, 0, 0
            FROM agents WHERE session = ?3 AND (?4 = 0 OR session = (SELECT holder FROM rules WHERE id = ?1))
            ON CONFLICT (rule_id, path) DO UPDATE SET rank = turns.rank RETURNING rank";
        let mut sorted: Vec<_> = claims.iter().enumerate().collect();
        sorted.sort_by_key(|(_, (rule, claim))| (rule.0, lock_order(&claim.path)));
        let params = sorted.iter().map(|(_, (rule, claim))| {
            let needs_hold = self.member.get().is_some_and(|member| member.wants(*rule));
            params![rule.0, &*claim.path, self.session(), needs_hold].to_vec()
        });
        let ranks = tx.one_each(sql, &params.collect::<Vec<_>>(), |row| row.get::<i64>(0))?;
        let mut turns = vec![Turn::Barred; claims.len()];
        for ((index, (rule, claim)), rank) in sorted.into_iter().zip(ranks) {
            let Some(rank) = rank else { continue };
            turns[index] = if rank == claim.rank { Turn::ToCome } else { Turn::Over };
            if rank == 0 {
                use_turn(tx, *rule, &claim.path)?;
            }
        }
        Ok(turns)
    }
}

/// How a claim stands among the agents.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Turn {
    ToCome,
    Over,
    /// This agent has been evicted, or another holds the rule.
    Barred,
}

pub fn use_turn(tx: &mut Tx<'_>, rule: RuleId, path: &Path) -> Result<()> {
    let sql = "DELETE FROM turns WHERE rule_id = ?1 AND path = ?2";
    if tx.is_shared() { tx.send(sql, params![rule.0, path]) } else { Ok(()) }
}
