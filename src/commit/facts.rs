//! Gathers what notifications and deadlines need to know of a run, while its rule is at hand.

use super::attempt::Attempt;
use crate::{
    entry::Values,
    fault::Result,
    journal::{Facts, Variables},
    notify::Recipient,
    pattern::{Exported, Level, Reach},
    rule::ExpectedFile,
    services::Services,
};

/// Leaves out what nobody listens for, since the facts are stored with every plan.
pub fn of(services: &Services, attempt: &Attempt) -> Facts {
    let is_met = |file: &&ExpectedFile| {
        attempt.inputs.iter().any(|input| file.glob.is_match(input.head.input.path.as_str()))
    };
    let expected = attempt.rule.expected_files().filter(is_met).map(|file| file.text.clone());
    let mut facts = Facts { expected: expected.collect(), ..Facts::default() };
    for channel in
        services.channels.get().iter().filter(|channel| channel.covers(&attempt.rule.name))
    {
        if facts.targets.is_empty() {
            facts
                .targets
                .extend(attempt.staged.roots.keys().map(|root| root.to_string_lossy().into()));
        }
        if facts.variables.is_empty() && matches!(channel.recipients[..], [Recipient::Command(_)]) {
            // Only the variables of records can lack a value.
            facts.variables = variables(attempt).unwrap_or_default();
        }
    }
    facts
}

/// The variables of the run and of its first input.
fn variables(attempt: &Attempt) -> Result<Variables> {
    let Some(input) = attempt.inputs.first() else { return Ok(Variables::new()) };
    let input_groups = input.head.input.groups.len().saturating_sub(1);
    let reach = Reach::new(Level::Input, input_groups);
    Exported::new(&reach).values(&Values::new(&attempt.values, &input.head)).collect()
}
