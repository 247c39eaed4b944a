//! Lets a run go on without something that is only about it.

use std::fmt;

use crate::{
    fault::{Blame, Result},
    fs::text::printable,
};

/// For what is done about a run, such as its result table or the move of its input. A bad name there
/// must not fail the run, whose failure would need the same name, so it is logged and gives `None`.
pub fn or_leave_undone<T>(what: impl fmt::Display, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(fault) if fault.blame() == Blame::Input => {
            tracing::warn!("{}", printable(&format!("left undone for {what}: {fault}")));
            Ok(None)
        }
        other => other.map(Some),
    }
}
