//! Which rule in the journal each configured rule is, also after it has been renamed or edited.

use std::path::{Path, PathBuf};

use super::{Journal, RuleId, Tx, db::params, home::Owner};
use crate::fault::Result;

/// What the journal needs to know of a configured rule.
pub struct RuleKey<'a> {
    pub name: &'a str,
    /// Its absolute input globs, one on each line.
    pub input: String,
    /// Its target folders, one on each line.
    pub target: String,
    /// Every folder that its settings name.
    pub folders: Vec<&'a Path>,
    /// Whether a file is an input of this rule.
    pub takes: Box<dyn Fn(&Path) -> bool + 'a>,
}

/// A row of `rules`.
struct Stored {
    id: i64,
    name: String,
    input: String,
    target: String,
    config: Option<PathBuf>,
    owner: Owner,
}

impl Journal {
    /// Brings the journal in line with the configuration, and gives the id of each rule.
    ///
    /// The caller holds the [`super::Lock`] of a SQLite journal, unless that is only read.
    pub fn rules(&self, rules: &[RuleKey<'_>]) -> Result<Vec<RuleId>> {
        self.follow_site(rules)?;
        if self.read_only {
            let found = self.read(|tx| Ok(recognize(rules, self.stored_rules(tx)?)))?;
            return Ok(found
                .iter()
                .map(|old| RuleId(old.as_ref().map_or(0, |old| old.id)))
                .collect());
        }
        // Not durable by itself: whatever comes to depend on it is.
        self.write_alone(false, |tx| {
            let found = recognize(rules, self.stored_rules(tx)?);
            let store = |(rule, old)| self.store_rule(tx, rule, old);
            let ids: Vec<RuleId> = rules.iter().zip(found).map(store).collect::<Result<_>>()?;
            self.reassign_open_runs(tx, rules, &ids)?;
            Ok(ids)
        })
    }

    /// An SQL condition that `column` holds the id of a rule with this name, or of any rule. The rules
    /// of other configuration files never meet it.
    pub(super) fn of_rule(
        &self,
        tx: &mut Tx<'_>,
        name: Option<&str>,
        column: &str,
    ) -> Result<String> {
        let list =
            |ids: Vec<i64>| ids.iter().fold("0".to_owned(), |list, id| format!("{list}, {id}"));
        let others = self.rules_of_other_files(tx)?;
        let Some(name) = name else {
            return Ok(match others.is_empty() {
                true => "TRUE".into(),
                false => format!("{column} NOT IN ({})", list(others)),
            });
        };
        let mut ids =
            tx.all("SELECT id FROM rules WHERE name = ?1", params![name], |row| row.get(0))?;
        ids.retain(|id| !others.contains(id));
        Ok(match ids[..] {
            [id] => format!("{column} = {id}"),
            _ => format!("{column} IN ({})", list(ids)),
        })
    }

    fn rules_of_other_files(&self, tx: &mut Tx<'_>) -> Result<Vec<i64>> {
        let Some(folder) = &self.folder else { return Ok(Vec::new()) };
        let sql = "SELECT id, config FROM rules WHERE config <> ?1";
        let rules: Vec<(i64, PathBuf)> =
            tx.all(sql, params![&*folder.config_key()], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let others =
            rules.iter().filter(|(_, config)| folder.owner(Some(config)) == Owner::OtherFile);
        Ok(others.map(|(id, _)| *id).collect())
    }

    fn stored_rules(&self, tx: &mut Tx<'_>) -> Result<Vec<Stored>> {
        tx.all("SELECT id, name, input, target, config FROM rules ORDER BY id DESC", &[], |row| {
            let config: Option<PathBuf> = row.get(4)?;
            // Agents that share a server have the same rules, wherever each keeps its file.
            let owner =
                self.folder.as_ref().map_or(Owner::ThisFile, |f| f.owner(config.as_deref()));
            let (id, name, input, target) = (row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?);
            Ok(Stored { id, name, input, target, config, owner })
        })
    }

    fn store_rule(
        &self,
        tx: &mut Tx<'_>,
        rule: &RuleKey<'_>,
        old: Option<Stored>,
    ) -> Result<RuleId> {
        let config = self.folder.as_ref().map(|folder| folder.config_key());
        let (name, input, target) = (rule.name, &*rule.input, &*rule.target);
        let Some(old) = old else {
            let sql = "INSERT INTO rules (id, name, input, target, config, since)
                VALUES ((SELECT coalesce(max(id), 0) + 1 FROM rules), ?1, ?2, ?3, ?4, ?5) RETURNING id";
            let now = tx.now()?;
            return tx
                .insert(sql, params![name, input, target, config.as_deref(), now])
                .map(RuleId);
        };
        if (&*old.name, &*old.input, &*old.target, &old.config) != (name, input, target, &config) {
            let sql =
                "UPDATE rules SET name = ?1, input = ?2, target = ?3, config = ?4 WHERE id = ?5";
            tx.send(sql, params![name, input, target, config.as_deref(), old.id])?;
        }
        Ok(RuleId(old.id))
    }

    /// Gives each unfinished run to the rule that takes its input now. Otherwise that rule would see
    /// a new input, and deliver what the run has published already.
    fn reassign_open_runs(
        &self,
        tx: &mut Tx<'_>,
        rules: &[RuleKey<'_>],
        ids: &[RuleId],
    ) -> Result<()> {
        let sql = format!(
            "SELECT id, rule_id, (SELECT min(path) FROM run_inputs WHERE run_id = id) FROM runs
            WHERE id IN (SELECT id FROM runs WHERE status = 'running' UNION SELECT run_id FROM plans) AND {}",
            self.of_rule(tx, None, "rule_id")?
        );
        let open: Vec<(i64, i64, Option<PathBuf>)> =
            tx.all(&sql, &[], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
        for (run, old, input) in open {
            let taker = input.and_then(|input| rules.iter().position(|rule| (rule.takes)(&input)));
            let Some(new) = taker.map(|index| ids[index].0).filter(|new| *new != old) else {
                continue;
            };
            tx.send("UPDATE runs SET rule_id = ?2 WHERE id = ?1", params![run, new])?;
            const HELD: &str = "path IN (SELECT path FROM run_inputs WHERE run_id = ?1)";
            tx.send(
                &format!("DELETE FROM inputs WHERE rule_id = ?2 AND {HELD}"),
                params![run, new],
            )?;
            let sql = format!("UPDATE inputs SET rule_id = ?2 WHERE rule_id = ?3 AND {HELD}");
            tx.send(&sql, params![run, new, old])?;
        }
        Ok(())
    }
}

/// For each configured rule, the stored one that it continues. Each test is tried for all rules
/// before the next, weaker one.
fn recognize(rules: &[RuleKey<'_>], mut stored: Vec<Stored>) -> Vec<Option<Stored>> {
    // A file that the journal does not know may be one that has vanished, under a new name.
    let is_new_file = stored.iter().all(|old| old.owner != Owner::ThisFile);
    let is_ours =
        |old: &Stored| old.owner == Owner::ThisFile || is_new_file && old.owner == Owner::Nobody;
    let is_same =
        |rule: &RuleKey<'_>, old: &Stored| old.name == rule.name && old.input == rule.input;
    let is_renamed = |rule: &RuleKey<'_>, old: &Stored| is_ours(old) && old.input == rule.input;
    type Test<'a> = &'a dyn Fn(&RuleKey<'_>, &Stored) -> bool;
    let tests: [Test<'_>; 5] = [
        &|rule, old| is_same(rule, old) && old.owner == Owner::ThisFile,
        // A copy of the rule in another file would deliver the same inputs to the same place again.
        &|rule, old| {
            is_same(rule, old) && (old.owner == Owner::Nobody || old.target == rule.target)
        },
        // Its former name has gone to another rule, which must not take the history along.
        &|rule, old| is_renamed(rule, old) && rules.iter().any(|other| other.name == old.name),
        &|rule, old| is_ours(old) && old.name == rule.name,
        &is_renamed,
    ];
    let mut found: Vec<Option<Stored>> = rules.iter().map(|_| None).collect();
    for test in tests {
        for (rule, found) in rules.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
            *found =
                stored.iter().position(|old| test(rule, old)).map(|index| stored.remove(index));
        }
    }
    found
}
