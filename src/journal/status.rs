//! How a run stands.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::db::{FromValue, Value};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Running,
    Succeeded,
    Duplicate,
    Empty,
    Partial,
    Failed,
    Incomplete,
    Retrying,
}

impl Status {
    pub const ALL: [Self; 8] = [
        Self::Running,
        Self::Succeeded,
        Self::Duplicate,
        Self::Empty,
        Self::Partial,
        Self::Failed,
        Self::Incomplete,
        Self::Retrying,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Duplicate => "duplicate",
            Self::Empty => "empty",
            Self::Partial => "partial",
            Self::Failed => "failed",
            Self::Incomplete => "incomplete",
            Self::Retrying => "retrying",
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.name() == name)
    }

    /// The chosen statuses as SQL literals, for `status IN (…)`.
    pub(super) fn list(is_chosen: impl Fn(Self) -> bool) -> String {
        let chosen = Self::ALL.into_iter().filter(|status| is_chosen(*status));
        chosen.map(|status| format!("'{status}'")).collect::<Vec<_>>().join(", ")
    }

    /// Whether `on-success` applies.
    pub fn is_good(self) -> bool {
        matches!(self, Self::Succeeded | Self::Duplicate | Self::Empty)
    }

    /// Whether `on-failure` applies.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Partial)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl From<Status> for Value<'_> {
    fn from(status: Status) -> Self {
        status.name().into()
    }
}

impl FromValue for Status {
    fn from_value(value: &Value<'_>) -> Option<Self> {
        Self::parse(&String::from_value(value)?)
    }
}
