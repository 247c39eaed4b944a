//! What steps note about an entry after its outputs may have gone on, such as its count of rows.

use crate::{commit::ResultRow, journal::Action};

/// Adds each remark, which is the `detail` of the entry that it lists, to the first output made
/// of that entry. An entry that was merged with others has no output of its own. Its remark goes
/// to the output before it, with the entry's path in front.
pub fn attach(remarks: Vec<ResultRow>, rows: &mut Vec<ResultRow>) {
    if remarks.is_empty() {
        return;
    }
    let mut outputs: Vec<usize> = (0..rows.len()).filter(|at| rows[*at].output.is_some()).collect();
    outputs.sort_by(|a, b| rows[*a].origin.listing_order(&rows[*b].origin));
    for remark in remarks {
        let text = remark.row.detail.clone().unwrap_or_default();
        let is_own = |at: &usize| rows[*at].origin.descends_from(&remark.origin);
        let before = outputs.partition_point(|at| {
            rows[*at].origin.listing_order(&remark.origin).is_lt() && !is_own(at)
        });
        let own = outputs.get(before).filter(|at| is_own(at));
        let (at, text) = match (own, outputs.get(before.saturating_sub(1))) {
            (Some(own), _) => (*own, text),
            (None, Some(other)) => (*other, format!("{}: {text}", remark.row.entry_path)),
            (None, None) => {
                rows.push(remark.marked(Action::Skipped, text));
                continue;
            }
        };
        match &mut rows[at].row.detail {
            Some(detail) => detail.extend(["; ", &text]),
            none => *none = Some(text),
        }
    }
}
