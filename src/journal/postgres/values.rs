//! Values on their way to PostgreSQL and back.

use std::borrow::Cow;

use tokio_postgres::{
    Row,
    types::{ToSql, Type},
};

use crate::journal::db::Value;

pub type Parameter = Box<dyn ToSql + Send + Sync>;

/// PostgreSQL's text cannot hold a NUL. This is how [`crate::fs::text`] would escape one.
const NUL: &str = "\u{10fe00}";

/// The server works out the type of a NULL.
pub fn type_of(value: &Value<'_>) -> Type {
    match value {
        Value::Null => Type::UNKNOWN,
        Value::Int(_) => Type::INT8,
        Value::Text(_) => Type::TEXT,
    }
}

pub fn parameter(value: &Value<'_>, wanted: &Type) -> Parameter {
    match value {
        Value::Null if *wanted == Type::INT8 => Box::new(None::<i64>),
        Value::Null => Box::new(None::<String>),
        Value::Int(number) => Box::new(*number),
        Value::Text(text) => Box::new(text.replace('\0', NUL)),
    }
}

pub fn columns(row: &Row) -> Result<Vec<Value<'_>>, tokio_postgres::Error> {
    fn text(text: &str) -> Cow<'_, str> {
        if text.contains(NUL) { text.replace(NUL, "\0").into() } else { text.into() }
    }
    let column = |index: usize| {
        Ok(match *row.columns()[index].type_() {
            Type::INT8 => row.try_get::<_, Option<i64>>(index)?.into(),
            Type::INT4 => row.try_get::<_, Option<i32>>(index)?.map(i64::from).into(),
            Type::BOOL => row.try_get::<_, Option<bool>>(index)?.into(),
            _ => {
                row.try_get::<_, Option<&str>>(index)?.map_or(Value::Null, |t| Value::Text(text(t)))
            }
        })
    };
    (0..row.len()).map(column).collect()
}
