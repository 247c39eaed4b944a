//! `mode = "upsert"`: the rows are copied into a temporary table, and merged from there.

use std::ops::RangeInclusive;

use super::{
    database::{Database, Refusal},
    destination::{Destination, TableName, listed, quoted},
};
use crate::fault::Result;

/// Makes the temporary table, which numbers its rows from 1, and gives its name.
pub fn prepare(database: &Database, destination: &Destination) -> Result<TableName> {
    database.execute(&format!(
        "CREATE TEMPORARY TABLE dropwright_rows AS SELECT {} FROM {} WITH NO DATA;
        ALTER TABLE pg_temp.dropwright_rows ADD dropwright_row bigint GENERATED ALWAYS AS IDENTITY",
        listed(&destination.columns),
        destination.table.sql(),
    ))?;
    Ok(TableName { schema: Some("pg_temp".to_owned()), name: "dropwright_rows".to_owned() })
}

/// Merges so many rows into the destination. Of those with one key, the last counts. With
/// `only_adds`, the destination's own rows stay as they are. Gives the number of rows that were
/// applied, unless the records have nothing but the key, so that a known row loses nothing.
pub fn merge(
    database: &Database,
    destination: &Destination,
    rows: u64,
    only_adds: bool,
) -> Result<Result<Option<u64>, Refusal>> {
    let (table, all) = (destination.table.sql(), listed(&destination.columns));
    let key = listed(destination.columns.iter().filter(|column| column.is_key));
    let others = destination
        .columns
        .iter()
        .filter(|column| !column.is_key)
        .map(|column| quoted(&column.name));
    let updates: Vec<String> = others.map(|name| format!("{name} = excluded.{name}")).collect();
    let action = if only_adds || updates.is_empty() {
        "NOTHING".to_owned()
    } else {
        format!("UPDATE SET {}", updates.join(", "))
    };
    let apply = |part: RangeInclusive<u64>| -> Result<Result<u64, Refusal>> {
        let sql = format!(
            "INSERT INTO {table} ({all}) OVERRIDING SYSTEM VALUE
            SELECT DISTINCT ON ({key}) {all} FROM pg_temp.dropwright_rows
            WHERE dropwright_row BETWEEN {} AND {} ORDER BY {key}, dropwright_row DESC
            ON CONFLICT ({key}) DO {action}",
            part.start(),
            part.end(),
        );
        database.execute("SAVEPOINT part")?;
        let applied = database.offer(database.client().execute(&sql, &[]))?;
        database.execute(if applied.is_ok() {
            "RELEASE part"
        } else {
            "ROLLBACK TO part; RELEASE part"
        })?;
        Ok(applied)
    };
    let refusal = match apply(1..=rows)? {
        Ok(applied) => {
            database.execute("DROP TABLE pg_temp.dropwright_rows")?;
            return Ok(Ok(Some(applied).filter(|_| !updates.is_empty())));
        }
        Err(refusal) => refusal,
    };
    // The server does not say which row it was. Applying one half after the other finds the first.
    let (mut first, mut last) = (1, rows);
    while first < last {
        let middle = first.midpoint(last);
        match apply(first..=middle)? {
            Ok(_) => first = middle + 1,
            Err(_) => last = middle,
        }
    }
    Ok(Err(
        apply(first..=first)?.map_or_else(|own| Refusal { row: Some(first), ..own }, |_| refusal)
    ))
}
