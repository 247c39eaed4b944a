//! What a run did with an entry.

use super::db::{FromValue, Value};

/// A row has the default until its run has a plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Action {
    #[default]
    Created,
    Replaced,
    Renamed,
    Unchanged,
    /// Its records were added to a table in a database.
    Loaded,
    /// Its records took the place of others in such a table.
    Updated,
    Skipped,
    /// Dropped on purpose, so it does not keep its input from being deleted.
    Discarded,
    Failed,
}

impl Action {
    const ALL: [Self; 9] = [
        Self::Created,
        Self::Replaced,
        Self::Renamed,
        Self::Unchanged,
        Self::Loaded,
        Self::Updated,
        Self::Skipped,
        Self::Discarded,
        Self::Failed,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Replaced => "replaced",
            Self::Renamed => "renamed",
            Self::Unchanged => "unchanged",
            Self::Loaded => "loaded",
            Self::Updated => "updated",
            Self::Skipped => "skipped",
            Self::Discarded => "discarded",
            Self::Failed => "failed",
        }
    }

    pub fn loads(self) -> bool {
        matches!(self, Self::Loaded | Self::Updated)
    }

    pub fn writes(self) -> bool {
        matches!(self, Self::Created | Self::Replaced | Self::Renamed)
    }
}

impl From<Action> for Value<'_> {
    fn from(action: Action) -> Self {
        action.name().into()
    }
}

impl FromValue for Action {
    fn from_value(value: &Value<'_>) -> Option<Self> {
        let name = String::from_value(value)?;
        Self::ALL.into_iter().find(|action| action.name() == name)
    }
}
