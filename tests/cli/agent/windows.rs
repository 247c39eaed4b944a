//! When the run of a `collect` rule is due.

use jiff::{SignedDuration, Timestamp};

use crate::support::Site;

const PACK: &str = "pipeline = [{ op = 'pack', name = 'all.zip' }]";

#[test]
fn a_window_holds_across_reloads() {
    let site = Site::rule(&format!("collect = '3s'\n{PACK}"));
    let agent = site.write("in/a", "1").watch_closely();
    site.until_logged(&["collected"]);
    site.until("the run is made", || {
        site.reload(&agent);
        site.exists("out/all.zip")
    });
    agent.stop();
}

#[test]
fn a_window_holds_across_restarts() {
    let site = Site::rule(&format!("collect = '3s'\n{PACK}"));
    site.write("in/a", "1").until("an agent makes the run as soon as it starts", || {
        let agent = site.write("agent.log", "").watch_closely();
        let logged = |word| site.times_logged(&[word]) > 0;
        site.until("it has decided", || logged("collected") || logged("status=succeeded"));
        agent.stop();
        site.exists("out/all.zip")
    });
    assert_eq!(site.history_of_statuses(), ["succeeded"]);
}

#[test]
fn a_time_of_day_that_passed_while_no_agent_ran_is_made_up() {
    let site = Site::empty();
    let rule = "[[rule]]\nname = 'r'\ninput = 'in/*'\ntarget = 'out/'\nsettle = '0s'";
    site.write("dropwright.toml", rule).sh("mkdir in");
    site.once().did_nothing();
    site.write("in/a", "1");
    let time = Timestamp::now() + SignedDuration::from_secs(1);
    let keys = format!("{rule}\ncollect = '{}'\n{PACK}", time.strftime("%H:%M:%S"));
    site.write("dropwright.toml", keys).until("the time has passed", || Timestamp::now() > time);
    let agent = site.watch_closely();
    site.until_logged(&["status=succeeded"]);
    site.upload("in/b", "2").until_logged(&["in/b", "collected"]);
    agent.stop();
    assert_eq!(site.history().len(), 1);
}
