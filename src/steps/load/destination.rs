//! The table in the database, and which of its columns takes each column of the records.

use std::fmt;

use super::{Load, database::Database};
use crate::{
    fault::{Code, Fault, Result},
    setting::Mistake,
    table::{ColumnType, Columns, Decimal, Type},
};

/// PostgreSQL cuts longer names.
const LONGEST_NAME: usize = 63;
const COLUMNS: &str = "SELECT attname::text, typcategory::text, format_type(atttypid, atttypmod)
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

#[derive(Clone, PartialEq)]
pub struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

/// The table, with one column for each of the records' and in their order.
pub struct Destination {
    pub table: TableName,
    pub columns: Vec<Column>,
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    pub holds: Holds,
    pub is_key: bool,
}

/// The type of a column, as far as it matters before a value is sent.
#[derive(Clone, Copy, PartialEq)]
pub enum Holds {
    Text,
    /// A `numeric` with so many digits after the point.
    Scaled(usize),
    Date,
    LocalTimestamp,
    Instant,
    Other,
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The names as a list in a statement.
pub fn listed<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    columns.into_iter().map(|column| quoted(&column.name)).collect::<Vec<_>>().join(", ")
}

impl TableName {
    pub fn parse(typed: &str) -> Result<Self, Mistake> {
        let (schema, name) =
            typed.split_once('.').map_or((None, typed), |(schema, name)| (Some(schema), name));
        let is_name =
            |name: &str| (1..=LONGEST_NAME).contains(&name.len()) && !name.contains(['.', '\0']);
        if typed.contains("${") {
            return Err(Mistake::new("the name of a table is no template")
                .hint("use one rule or `load` step for each table"));
        }
        match is_name(name) && schema.is_none_or(is_name) {
            true => Ok(Self { schema: schema.map(str::to_owned), name: name.to_owned() }),
            false => Err(Mistake::new("this is not the name of a table").hint(format!(
                "write \"orders\" or \"sales.orders\", with at most {LONGEST_NAME} bytes in a name"
            ))),
        }
    }

    pub fn sql(&self) -> String {
        self.schema
            .iter()
            .chain([&self.name])
            .map(|name| quoted(name))
            .collect::<Vec<_>>()
            .join(".")
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.iter().try_for_each(|schema| write!(f, "{schema}."))?;
        f.write_str(&self.name)
    }
}

impl Destination {
    /// Creates the table if it is missing and the step says so.
    pub fn find(database: &Database, load: &Load, records: &Columns) -> Result<Self> {
        let table = &load.table;
        let key =
            load.key.iter().map(|name| records.find(name, "key")).collect::<Result<Vec<_>>>()?;
        let mut present = columns_of(database, table)?;
        if present.is_empty() && load.creates {
            create(database, table, records, &key)?;
            present = columns_of(database, table)?;
        }
        if present.is_empty() {
            let remedy =
                "create it, correct `table` (its letter case counts), or set `create = true`";
            return Err(Fault::new(
                Code::Unavailable,
                format!("the database at {} has no table `{table}`", load.address),
                remedy,
            ));
        }
        let names = Columns::new(present.iter().map(|column| &column.name));
        let mut columns: Vec<Column> = Vec::new();
        for (index, name) in records.names().iter().enumerate() {
            let found = names
                .position(&name[..name.floor_char_boundary(LONGEST_NAME)])
                .map(|at| &present[at]);
            let problem = match found {
                Some(column) if columns.iter().any(|taken| taken.name == column.name) => {
                    "comes twice".to_owned()
                }
                Some(column) => {
                    columns.push(Column { is_key: key.contains(&index), ..column.clone() });
                    continue;
                }
                None => format!("is not in the table, which has {}", names.listed()),
            };
            let remedy = "correct the file's header, or pick and rename columns with `columns` in a `map` step";
            return Err(Fault::new(
                Code::BadData,
                format!("the column {} {problem}", records.shown(index)),
                remedy,
            ));
        }
        Ok(Self { table: table.clone(), columns })
    }
}

fn columns_of(database: &Database, table: &TableName) -> Result<Vec<Column>> {
    let rows = database.wait(database.client().query(COLUMNS, &[&table.sql()]))?;
    Ok(rows
        .iter()
        .map(|row| Column {
            name: row.get(0),
            holds: Holds::of(row.get(1), row.get(2)),
            is_key: false,
        })
        .collect())
}

/// The table is part of the transaction, so a run that fails leaves none. The lock makes other runs
/// wait for that transaction's end, and then find the table.
fn create(database: &Database, table: &TableName, records: &Columns, key: &[usize]) -> Result<()> {
    let name = |index: usize| quoted(&records.names()[index]);
    let mut parts: Vec<String> = (0..records.len())
        .map(|index| format!("{} {}", name(index), sql_type(records.types()[index])))
        .collect();
    if !key.is_empty() {
        parts.push(format!(
            "PRIMARY KEY ({})",
            key.iter().map(|index| name(*index)).collect::<Vec<_>>().join(", ")
        ));
    }
    database.wait(
        database.client().execute("SELECT pg_advisory_xact_lock(hashtext($1))", &[&table.name]),
    )?;
    let sql = format!("CREATE TABLE IF NOT EXISTS {} ({})", table.sql(), parts.join(", "));
    database.offer(database.client().batch_execute(&sql))?.map_err(|refusal| {
        let remedy = "pick and rename columns with `columns` in a `map` step";
        Fault::new(
            Code::Rejected,
            format!("the database cannot make a table of these columns: {}", refusal.words),
            remedy,
        )
    })
}

fn sql_type(column: ColumnType) -> String {
    let name = match (column.of, column.scale) {
        (Some(Type::Decimal), Some(scale)) => {
            return format!("numeric({}, {scale})", Decimal::DIGITS);
        }
        (Some(Type::Decimal), None) => "numeric",
        (None, _) => "text",
        (Some(Type::Integer), _) => "bigint",
        (Some(Type::Float), _) => "double precision",
        (Some(Type::Boolean), _) => "boolean",
        (Some(Type::Date), _) => "date",
        (Some(Type::Time), _) => "time",
        (Some(Type::DateTime), _) if column.is_zoned => "timestamptz",
        (Some(Type::DateTime), _) => "timestamp",
    };
    name.to_owned()
}

impl Holds {
    /// `category` is the letter in `pg_type`, and `name` what `format_type` gives.
    fn of(category: &str, name: &str) -> Self {
        let scale =
            || name.strip_prefix("numeric(")?.strip_suffix(')')?.split_once(',')?.1.parse().ok();
        match category {
            "S" => Self::Text,
            "D" if name == "date" => Self::Date,
            "D" if name.starts_with("timestamp") && name.ends_with("without time zone") => {
                Self::LocalTimestamp
            }
            "D" if name.starts_with("timestamp") => Self::Instant,
            _ => scale().map_or(Self::Other, Self::Scaled),
        }
    }
}
