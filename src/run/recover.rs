//! After a crash or a fault: undecided runs are erased, decided ones are finished, and staging
//! folders that nothing needs are removed.

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use super::{
    Outcome, Rule, Runner,
    finish::{Decided, Progress},
    plan::Plan,
};
use crate::{
    fault::Result,
    journal::{Open, RuleId},
    meter::{Limits, Meter},
};

impl Runner {
    /// The open runs of the chosen rules that no one is working on.
    pub fn deserted(&self, is_chosen: impl Fn(RuleId) -> bool) -> Result<Vec<Open>> {
        let mut open = self.journal.open_runs()?;
        let live = self.live.lock();
        open.retain(|run| is_chosen(run.rule) && !live.contains(&run.id) && !self.is_dry());
        Ok(open)
    }

    /// `rule` is `None` if the runs' rule is no longer configured.
    pub fn recover(
        &self,
        rule: Option<&Rule>,
        runs: &[Open],
        ended: &mut Vec<Outcome>,
    ) -> Result<()> {
        let mut decided = Vec::new();
        for open in runs {
            let Some(live) = self.enliven(open.id) else { continue };
            match self.journal.adopt::<Plan>(open)? {
                None => {}
                Some((key, None, crashed)) => self.journal.release(&key, crashed)?,
                Some((key, Some(plan), _)) => decided.push(Decided {
                    key,
                    plan,
                    meter: Arc::new(Meter::new(Limits::default(), Arc::clone(&self.stop))),
                    intake: rule.map(|rule| Arc::clone(&rule.intake)),
                    staging: None,
                    reservation: None,
                    progress: Progress::default(),
                    _live: Some(live),
                }),
            }
        }
        self.finish(decided, ended);
        Ok(())
    }

    /// Removes staging folders that ended processes, or faults of this one, have left behind.
    pub fn sweep(&self) -> Result<()> {
        let promised = |session: &str| {
            let plans = self.journal.plans_before_sweep::<Plan>(session)?;
            let stagings = plans.into_iter().flat_map(|plan| plan.stagings);
            Ok(stagings.map(|staging| staging.path).collect::<HashSet<PathBuf>>())
        };
        for (session, folder) in self.journal.deserted_places()? {
            match self.places.sweep(&folder, &session, &|| promised(&session)) {
                Ok(true) => self.journal.forget_places(&session, &[folder])?,
                Ok(false) => {}
                Err(fault) => tracing::debug!("staging folders may be left in {folder:?}: {fault}"),
            }
        }
        self.places.tidy(&|| promised(self.journal.session()))
    }
}
