//! The journal's format, as the list of migrations that lead to it.

use super::db::{Db, Mode, Tx};
use crate::fault::{Code, Fault, Result};

/// Migration N leads to format N. One that has been released is never changed: add another.
const MIGRATIONS: [&str; 2] = [include_str!("migrations/1.sql"), include_str!("migrations/2.sql")];

/// The format that this release writes.
pub const FORMAT: usize = MIGRATIONS.len();

pub fn migrate(db: &mut dyn Db) -> Result<()> {
    if Tx::run(db, Mode::Read, |tx| tx.0.version())? == FORMAT {
        return Ok(());
    }
    Tx::run(db, Mode::WriteAlone { durable: true }, |tx| {
        // Another process may have migrated it since.
        let version = tx.0.version()?;
        let due = MIGRATIONS.get(version..).ok_or_else(|| {
            let cause =
                format!("the journal has format {version}, and this release knows {FORMAT}");
            Fault::new(Code::Unavailable, cause, "use the newer dropwright that wrote it")
        })?;
        due.iter().try_for_each(|migration| tx.0.define(migration))?;
        tx.0.set_version(FORMAT)
    })
}
