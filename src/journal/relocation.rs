//! A site that has been moved or copied: the folder with the configuration, `state-dir` and the
//! folders of the rules.
//!
//! The journal holds absolute paths, and notes where `state-dir` was. If that has changed, all paths
//! below the old site are rewritten before anything reads them. So a moved site goes on where it
//! was, and a copy knows only its own files.

use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::{
    Folder, Journal, RuleKey, Tx,
    db::{Mode, Value, json, params},
    sqlite::{self, Sqlite},
};
use crate::{
    fault::Result,
    fs::{self, Stamp},
};

struct Relocation<'a> {
    from: PathBuf,
    to: PathBuf,
    /// Folders below `from` that the configuration still names, by their absolute paths.
    unmoved: Vec<&'a Path>,
}

impl Journal {
    pub(super) fn follow_site(&self, rules: &[RuleKey<'_>]) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let noted =
            self.look_up(|tx| tx.one("SELECT state_dir FROM site", &[], |row| row.get(0)))?;
        let former = match noted {
            Some(noted) if noted == folder.state_dir => return Ok(()),
            Some(noted) => Some(noted),
            None => self.read(|tx| former_state_dir(tx, folder, rules))?,
        };
        let relocation = former.and_then(|former| Relocation::find(&former, folder, rules));
        let mut db = self.db.lock();
        match &relocation {
            None if self.read_only => return Ok(()),
            // The agent may be running, and see the same folder under the old path.
            Some(_) if self.read_only => *db = Box::new(Sqlite::scratch_copy(&mut **db)?),
            Some(Relocation { from, to, .. }) => {
                tracing::info!("{from:?} has been moved or copied to {to:?}, and goes on there");
            }
            None => {}
        }
        // Not durable by itself: whatever comes to depend on it is.
        Tx::run(&mut **db, Mode::WriteAlone { durable: false }, |tx| {
            relocation.iter().try_for_each(|relocation| relocation.apply(tx))?;
            tx.send("DELETE FROM site", &[])?;
            tx.send("INSERT INTO site (state_dir) VALUES (?1)", params![&*folder.state_dir])
        })
    }
}

/// Format 1 did not note where it was. A rule with a relative `input` shows it all the same.
fn former_state_dir(
    tx: &mut Tx<'_>,
    folder: &Folder,
    rules: &[RuleKey<'_>],
) -> Result<Option<PathBuf>> {
    let base = fs::parent(&folder.config_file);
    let first_glob = |input: &str| PathBuf::from(input.lines().next().unwrap_or_default());
    for rule in rules {
        let sql = "SELECT input FROM rules WHERE name = ?1";
        let Some(old) = tx.one(sql, params![rule.name], |row| row.get::<String>(0))? else {
            continue;
        };
        let (old, new) = (first_glob(&old), first_glob(&rule.input));
        let Ok(relative) = new.strip_prefix(base) else { continue };
        if old.ends_with(relative) {
            let old_base = old.ancestors().nth(relative.components().count());
            let state_dir = old_base.zip(folder.state_dir.strip_prefix(base).ok());
            return Ok(state_dir.map(|(old_base, below)| old_base.join(below)));
        }
    }
    Ok(None)
}

impl<'a> Relocation<'a> {
    /// `None` if `state-dir` is where it was, or has moved without the configuration.
    fn find(former: &Path, folder: &Folder, rules: &[RuleKey<'a>]) -> Option<Self> {
        // What may have moved: `state-dir`, or a folder above it if the names in between are the same.
        let names = former.iter().rev().zip(folder.state_dir.iter().rev());
        let same_names = names.take_while(|(old, new)| old == new).count();
        let moves: Vec<_> =
            former.ancestors().zip(folder.state_dir.ancestors()).take(same_names + 1).collect();
        let (_, widest) = *moves.last()?;
        if former == folder.state_dir || !folder.config_file.starts_with(widest) {
            return None;
        }
        let named = || rules.iter().flat_map(|rule| rule.folders.iter().copied());
        let holds_all = |site: &Path| {
            let mut inside = named().filter(|path| path.starts_with(widest));
            folder.config_file.starts_with(site) && inside.all(|path| path.starts_with(site))
        };
        let (from, to) = *moves.iter().find(|(_, to)| holds_all(to))?;
        let is_in_copy = |path: &Path| to.starts_with(from) && path.starts_with(to);
        let unmoved = named().filter(|path| path.starts_with(from) && !is_in_copy(path));
        Some(Self { from: from.to_owned(), to: to.to_owned(), unmoved: unmoved.collect() })
    }

    fn apply(&self, tx: &mut Tx<'_>) -> Result<()> {
        // A folder that was a mount point need not be one in its new place.
        self.update(tx, "path", "DELETE FROM mounts")?;
        // A copy of a folder has another birth time.
        self.update(tx, "path", "UPDATE roots SET birth = NULL, earlier_birth = NULL")?;
        for table in sqlite::tables(tx)?.iter().filter(|table| *table != "rules") {
            let sql = "SELECT name FROM pragma_table_info(?1) WHERE type = 'TEXT'";
            for column in tx.all(sql, params![&**table], |row| row.get::<String>(0))? {
                let moved = format!("rtrim(?2 || substr({column}, length(?1) + 1), '/')");
                let statement = format!("UPDATE OR REPLACE {table} SET {column} = {moved}");
                self.update(tx, &column, &statement)?;
            }
        }
        self.rewrite_rules(tx)?;
        self.rewrite_json(tx, "plans", "plan")?;
        self.rewrite_json(tx, "run_inputs", "moved")?;
        self.follow_mtimes(tx, "inputs", "state IN ('running', 'ignored') OR hash IS NOT NULL")?;
        self.follow_mtimes(tx, "handovers", "TRUE")
    }

    /// Runs the statement on the rows whose `column` holds a path that has moved. `?1` and `?2` are
    /// the old and the new site, each with a `/` at its end.
    fn update(&self, tx: &mut Tx<'_>, column: &str, statement: &str) -> Result<()> {
        let is_below = |number: usize| format!("instr({column} || '/', ?{number}) = 1");
        let mut sql = format!("{statement} WHERE {column} <> '' AND {} AND ?1 <> ?2", is_below(1));
        (0..self.unmoved.len())
            .for_each(|index| sql += &format!(" AND NOT {}", is_below(index + 3)));
        let folders = [&*self.from, &*self.to].into_iter().chain(self.unmoved.iter().copied());
        let with_slash = |folder: &Path| Value::from(fs::text::of(&folder.join("")).into_owned());
        tx.send(&sql, &folders.map(with_slash).collect::<Vec<_>>())
    }

    /// The new path, if this one has moved.
    fn moved(&self, text: &str) -> Option<PathBuf> {
        let path = fs::text::to_path(text);
        let below = path.strip_prefix(&self.from).ok()?;
        let has_stayed = self.unmoved.iter().any(|folder| path.starts_with(folder));
        (!has_stayed).then(|| self.to.iter().chain(below).collect())
    }

    fn rewrite_rules(&self, tx: &mut Tx<'_>) -> Result<()> {
        let line =
            |line: &str| self.moved(line).map_or(line.into(), |path| path.display().to_string());
        let lines = |text: String| text.lines().map(line).collect::<Vec<String>>().join("\n");
        let rules = tx.all("SELECT id, input, target FROM rules", &[], |row| {
            Ok((row.get::<i64>(0)?, lines(row.get(1)?), lines(row.get(2)?)))
        })?;
        let sql = "UPDATE rules SET input = ?2, target = ?3 WHERE id = ?1";
        rules
            .into_iter()
            .try_for_each(|(id, input, target)| tx.send(sql, params![id, input, target]))
    }

    /// `table` has a `run_id`.
    fn rewrite_json(&self, tx: &mut Tx<'_>, table: &str, column: &str) -> Result<()> {
        let key = if table == "plans" { "run_id" } else { "path" };
        let runs = format!("SELECT DISTINCT run_id FROM {table} WHERE {column} IS NOT NULL");
        let read = format!(
            "SELECT CAST({key} AS TEXT), {column} FROM {table} WHERE run_id = ?1 AND {column} IS NOT NULL"
        );
        let write = format!("UPDATE {table} SET {column} = ?3 WHERE run_id = ?1 AND {key} = ?2");
        for run in tx.all(&runs, &[], |row| row.get::<i64>(0))? {
            let rows =
                tx.all(&read, params![run], |row| Ok((row.get::<String>(0)?, row.json(1)?)))?;
            for (key, mut value) in rows {
                self.rewrite(&mut value);
                tx.send(&write, params![run, key, json(&value)?])?;
            }
        }
        Ok(())
    }

    /// Rewrites every path in a plan, and the two fields that depend on the path beside them.
    fn rewrite(&self, value: &mut Json) {
        match value {
            Json::String(text) => {
                if let Some(path) = self.moved(text) {
                    *text = fs::text::of(&path).into_owned();
                }
            }
            Json::Array(items) => items.iter_mut().for_each(|item| self.rewrite(item)),
            Json::Object(fields) => {
                let path = ["to", "path"].iter().find_map(|key| fields.get(*key)?.as_str());
                if let Some(moved) = path.and_then(|path| self.moved(path)) {
                    // It counts the leading components of the path.
                    if let Some(trusted) = fields.get("trusted").and_then(Json::as_u64) {
                        let depth = |path: &Path| path.components().count() as u64;
                        let trusted = trusted.saturating_sub(depth(&self.from)) + depth(&self.to);
                        fields["trusted"] = trusted.into();
                    }
                    // A copy of an input is known by its size and its hash alone.
                    if let Some(identity) = fields.get_mut("identity").filter(|it| it.is_object()) {
                        identity["birth"] = Json::Null;
                        if let Some(mtime) = mtime_of(&moved, identity["stamp"]["size"].as_u64()) {
                            identity["stamp"]["mtime"] = mtime.into();
                        }
                    }
                }
                fields.values_mut().for_each(|field| self.rewrite(field));
            }
            Json::Null | Json::Bool(_) | Json::Number(_) => {}
        }
    }

    /// A plain `cp -r` gives every file a new mtime, which would make a kept input a new one. Its
    /// hash is compared all the same, since the rest of its stamp has changed too.
    fn follow_mtimes(&self, tx: &mut Tx<'_>, table: &str, condition: &str) -> Result<()> {
        let sql = format!("SELECT rule_id, path, size FROM {table} WHERE {condition}");
        let files: Vec<(i64, PathBuf, u64)> =
            tx.all(&sql, &[], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
        let sql = format!("UPDATE {table} SET mtime = ?3 WHERE rule_id = ?1 AND path = ?2");
        for (rule, path, size) in files.iter().filter(|file| file.1.starts_with(&self.to)) {
            if let Some(mtime) = mtime_of(path, Some(*size)) {
                tx.send(&sql, params![*rule, &**path, mtime])?;
            }
        }
        Ok(())
    }
}

/// The mtime of the file, if it has this size.
fn mtime_of(path: &Path, size: Option<u64>) -> Option<i64> {
    Stamp::at(path).ok()?.filter(|stamp| Some(stamp.size) == size).map(|stamp| stamp.mtime)
}
