//! Copies of a SQLite journal: to a file, and to PostgreSQL.

use std::{io::Read, path::Path};

use super::{
    Journal, Tx,
    db::params,
    sqlite::{self, Sqlite},
    state_dir::{self, JOURNAL, OpenedFile},
};
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs,
};

impl Journal {
    /// Writes the SQLite journal in `state_dir` to `file`, whole or not at all, and in the format
    /// that it has. An earlier backup there is replaced.
    pub fn back_up(state_dir: &Path, file: &Path) -> Result<()> {
        let mut db = Sqlite::open_existing(state_dir)?.ok_or_else(|| missing(state_dir))?;
        if let Some(found) = fs::optional(file.metadata()).on("open", file)? {
            let is_journal = OpenedFile::at(state_dir.join(JOURNAL))?.is(&found);
            if is_journal || !found.is_file() || found.len() > 0 && !is_sqlite(file)? {
                let what =
                    if is_journal { "the journal itself" } else { "there, and is no backup" };
                let cause = format!("{} is {what}", file.display());
                return Err(Fault::new(Code::Clash, cause, "give the backup another name"));
            }
        }
        let copy = sqlite::snapshot(&mut db, fs::parent(file))?;
        copy.persist(file).on("create", file)?;
        state_dir::flush_folder(fs::parent(file))
    }

    /// Fails unless there is a SQLite journal in `state_dir`.
    pub fn check_exists(state_dir: &Path) -> Result<()> {
        Sqlite::open_existing(state_dir)?.map(drop).ok_or_else(|| missing(state_dir))
    }

    /// Fills this journal, which must be new, from `source`, in one transaction. Gives the number of runs.
    pub fn copy_from(&self, source: &Self) -> Result<u64> {
        source.read(|from| {
            let tables = sqlite::tables(from)?;
            self.write_alone(true, |to| {
                if to.any("SELECT 1 FROM rules UNION SELECT 1 FROM agents", &[])? {
                    let cause = "an agent has used that journal already";
                    return Err(Fault::new(Code::Clash, cause, "copy into a new, empty database"));
                }
                tables.iter().try_for_each(|table| copy_table(from, to, table))?;
                // Not the highest id that is left: a run id must never come twice.
                let sql = "SELECT name, seq FROM sqlite_sequence";
                let counters: Vec<(String, i64)> =
                    from.all(sql, &[], |row| Ok((row.get(0)?, row.get(1)?)))?;
                for (table, last) in counters {
                    let sql = "SELECT setval(pg_get_serial_sequence(?1, 'id'), ?2 + 1, false)";
                    to.send(sql, params![table, last])?;
                }
                Ok(to.one("SELECT count(*) FROM runs", &[], |row| row.get(0))?.unwrap_or(0))
            })
        })
    }
}

fn missing(state_dir: &Path) -> Fault {
    let cause = format!("there is no SQLite journal in {}", state_dir.display());
    Fault::new(Code::Unavailable, cause, "check `state-dir`")
}

fn is_sqlite(file: &Path) -> Result<bool> {
    let mut start = Vec::new();
    std::fs::File::open(file)
        .and_then(|file| file.take(16).read_to_end(&mut start))
        .on("read", file)?;
    Ok(start == b"SQLite format 3\0")
}

fn copy_table(from: &mut Tx<'_>, to: &mut Tx<'_>, table: &str) -> Result<()> {
    let sql = "SELECT name FROM pragma_table_info(?1)";
    let columns: Vec<String> = from.all(sql, params![table], |row| row.get(0))?;
    let numbers: Vec<String> = (1..=columns.len()).map(|number| format!("?{number}")).collect();
    let (columns, numbers) = (columns.join(", "), numbers.join(", "));
    let insert = format!("INSERT INTO {table} ({columns}) VALUES ({numbers})");
    from.0.query(&format!("SELECT {columns} FROM {table}"), &[], &mut |row| to.send(&insert, row.0))
}
