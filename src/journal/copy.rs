//! Carries a SQLite journal over to PostgreSQL, table by table, in one transaction.

use super::{Journal, Tx, db::params};
use crate::fault::{Code, Fault, Result};

impl Journal {
    /// Fills this journal, which must be new, from `source`. Gives the number of runs.
    pub fn copy_from(&self, source: &Self) -> Result<u64> {
        source.read(|from| {
            let sql =
                "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'";
            let tables: Vec<String> = from.all(sql, &[], |row| row.get(0))?;
            self.write(true, |to| {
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

fn copy_table(from: &mut Tx<'_>, to: &mut Tx<'_>, table: &str) -> Result<()> {
    let sql = "SELECT name FROM pragma_table_info(?1)";
    let columns: Vec<String> = from.all(sql, params![table], |row| row.get(0))?;
    let numbers: Vec<String> = (1..=columns.len()).map(|number| format!("?{number}")).collect();
    let (columns, numbers) = (columns.join(", "), numbers.join(", "));
    let insert = format!("INSERT INTO {table} ({columns}) VALUES ({numbers})");
    from.0.query(&format!("SELECT {columns} FROM {table}"), &[], &mut |row| to.send(&insert, row.0))
}
