//! The page of one agent covers all that share its journal.

use serde_json::json;

use super::Served;
use crate::{cluster::Server, support::Site};

#[test]
#[ignore = "needs PostgreSQL"]
fn it_names_the_agents_the_holder_of_a_rule_and_who_made_each_run() {
    let server = Server::start();
    let site = Site::rule("parallel = false").on(&server.url());
    let _other = site.write("in/a", "1").join(&server, "oslo");
    site.until_exists("out/a");
    let served = Served::start(site, "");
    assert_eq!(served.await_runs("succeeded", 1)[0]["agent"], "oslo");
    served.until("it stands by", || served.json("/api/status")["rules"][0]["held_by"] == "oslo");
    let status = served.json("/api/status");
    assert_eq!((&status["agent"], &status["agents"]), (&json!("first"), &json!(["first", "oslo"])));
}
