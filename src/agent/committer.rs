//! Commits a rule's small runs in groups. One thread decides a group while another finishes the one
//! before, so that they do not both wait for the disk.

use std::{
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender, SyncSender},
    },
    thread,
};

use super::{Agent, dispatch::STACK, keeper::Message, lane::accounted};
use crate::run::{Attempt, Decided};

/// Gives the way in for staged runs. The threads end once that is dropped.
pub fn start(agent: &Arc<Agent>, keeper: &Sender<Message>) -> Sender<Attempt> {
    let ((staged, attempts), (decided, groups)) = (mpsc::channel(), mpsc::sync_channel(0));
    // Without its thread a channel is closed, and the sender does the work itself.
    let spawn = || thread::Builder::new().stack_size(STACK);
    let (own, post) = (Arc::clone(agent), keeper.clone());
    let _ = spawn().spawn(move || decide_in_groups(&own, &attempts, &decided, &post));
    let (own, post) = (Arc::clone(agent), keeper.clone());
    let _ = spawn().spawn(move || groups.into_iter().for_each(|group| finish(&own, group, &post)));
    staged
}

/// Whatever is staged while one group is decided forms the next, so no timer is needed.
fn decide_in_groups(
    agent: &Agent,
    attempts: &Receiver<Attempt>,
    finisher: &SyncSender<Vec<Decided>>,
    keeper: &Sender<Message>,
) {
    let mut group = Vec::new();
    loop {
        if group.is_empty() {
            let Ok(first) = attempts.recv() else { return };
            group.push(first);
        }
        group.extend(attempts.try_iter());
        let (paths, mut decided) =
            (group.iter().flat_map(Attempt::input_paths).collect(), Vec::new());
        accounted(agent, keeper, paths, |ended| {
            (decided, group) = agent.runner.commit(std::mem::take(&mut group), ended);
            let waiting = group.iter().flat_map(Attempt::input_paths);
            waiting.chain(decided.iter().flat_map(Decided::input_paths)).collect()
        });
        // Those that wait need names which this group holds. Tables and markers are not reserved,
        // so the next plan must find them in place.
        let is_in_the_way = !group.is_empty() || decided.iter().any(Decided::has_extras);
        if let Err(unsent) = finisher.send(decided) {
            finish(agent, unsent.0, keeper);
        }
        // On a server each transaction costs more than the overlap gains, so groups had better be large.
        if is_in_the_way || agent.runner.journal.is_shared() {
            // This is taken once the group is finished.
            let _ = finisher.send(Vec::new());
        }
    }
}

fn finish(agent: &Agent, group: Vec<Decided>, keeper: &Sender<Message>) {
    let paths = group.iter().flat_map(Decided::input_paths).collect();
    accounted(agent, keeper, paths, |ended| {
        agent.runner.finish(group, ended);
        Vec::new()
    });
}
