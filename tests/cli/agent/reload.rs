//! What goes on across SIGHUP.

use crate::{readiness::GATE, support::Site};

#[test]
fn reloads_do_not_start_settle_afresh() {
    let site = Site::rule("settle = '2s'");
    let agent = site.write("in/a", "1").watch_closely();
    site.until_logged(&["to settle"]);
    site.until("it is delivered", || {
        site.reload(&agent);
        site.exists("out/a")
    });
    agent.stop();
}

#[test]
fn duplicates_are_told_from_a_run_that_began_before_the_reload() {
    // With another target the rule gets a new loop, which knows the run only from the journal.
    for target in ["out/", "new/"] {
        let site = Site::rule(&format!("pipeline = [{GATE}]\nduplicates = 'skip'"));
        let agent = site.write("in/a", "same").watch_closely();
        site.until_exists("reached");
        site.write("dropwright.toml", site.text("dropwright.toml").replace("out/", target));
        site.reload(&agent);
        site.upload("in/b", "same").until_logged(&["in/b", "its turn"]);
        site.write("go", "").until_logged(&["delivered before"]);
        agent.stop();
        assert_eq!(site.history_of_statuses(), ["succeeded", "duplicate"]);
    }
}
