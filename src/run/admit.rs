//! What can stop an input before its pipeline starts.

use std::collections::HashMap;

use crate::{
    commit::Attempt,
    fault::{Code, Fault, Result},
    fs,
    input::{Claimed, LONGEST_CHAIN, checksum, identify, missing},
    meter::Meter,
    rule::Rule,
    services::Services,
    setting::Size,
};

/// Why an input does not enter the pipeline, or leaves its batch.
pub enum Halt {
    Fault(Fault),
    /// Its content was delivered by the run with this id.
    Duplicate(String),
    /// It has the same content as the input with this index, in the same batch.
    CopyOf(usize),
}

/// Checks each input. Gives the indexes of those that go no further.
pub fn admit(services: &Services, attempt: &mut Attempt) -> Result<Vec<(usize, Halt)>> {
    let Attempt { rule, meter, inputs, .. } = attempt;
    let (mut halted, mut first_with_content) = (Vec::new(), HashMap::new());
    for (index, input) in inputs.iter_mut().enumerate() {
        let available = services.store.check_input_folder(fs::parent(input.path()));
        if let Err(fault) = available.and_then(|()| check(input, rule, meter)) {
            halted.push((index, Halt::Fault(fault)));
        } else if rule.skips_duplicates && !input.ready.was_asked_for() {
            let (subdir, hash) = input.content();
            let earlier = services.journal.delivery(rule.id, &subdir, &hash)?;
            let first = *first_with_content.entry((subdir, hash)).or_insert(index);
            if let Some((run, is_whole)) = earlier {
                input.is_partly_delivered = !is_whole;
                halted.push((index, Halt::Duplicate(run)));
            } else if first != index {
                halted.push((index, Halt::CopyOf(first)));
            }
        }
    }
    Ok(halted)
}

fn check(input: &mut Claimed, rule: &Rule, meter: &Meter) -> Result<()> {
    let ready = &input.ready;
    let crashes = ready.known.as_ref().map_or(0, |known| known.crashes);
    if crashes > u64::from(rule.limits.max_crashes) {
        let cause = format!("dropwright crashed {crashes} times while it processed this file");
        return Err(Fault::limit("max-crashes", cause));
    }
    if ready.depth >= LONGEST_CHAIN {
        let cause =
            format!("it comes from a chain of {LONGEST_CHAIN} runs, which looks like a loop");
        let remedy = "see `dropwright check` for rules that feed each other";
        return Err(Fault::new(Code::Limit, cause, remedy));
    }
    if let Some(name) = &ready.candidate.gap {
        return Err(missing(&format!("the volume {name}")));
    }
    if let Some(path) = &ready.missing_companion {
        return Err(missing(&format!("its companion {}", path.display())));
    }
    // Another attempt would only fill the disk again.
    if let Some((folder, needed)) = ready.known.as_ref().and_then(|known| known.full.as_ref())
        && fs::free_space(folder).is_ok_and(|free| free <= *needed)
    {
        let cause = format!("the disk at {} was full after {}", folder.display(), Size(*needed));
        return Err(Fault::new(Code::DiskFull, cause, "free more space than that"));
    }
    // In a batch, this finds an input that cannot be read before it holds up the others.
    if rule.skips_duplicates || rule.collect.is_some() {
        input.hashes.finish(ready, meter)?;
    }
    if rule.skips_duplicates {
        input.companion_identities = identify(&*ready.candidate.source, &ready.companions, meter)?;
    }
    ready.checksums.iter().try_for_each(|list| checksum::verify(&ready.candidate, list, meter))
}
