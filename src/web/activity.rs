//! `/api/activity`: runs and failures over time.

use jiff::{Timestamp, ToSpan, ZonedDateTime};
use serde_json::json;

use super::{
    Site,
    query::{Query, unknown},
    reply::{self, Answer, Refusal},
};

pub fn reply(site: &Site, query: &str) -> Answer {
    let query = Query::parse(query, &["by", "rule"])?;
    let now = ZonedDateTime::now();
    let (latest, step, count) = match query.text("by").unwrap_or("hour") {
        "hour" => (now.with().minute(0).second(0).subsec_nanosecond(0).build(), 1.hour(), 24),
        "day" => (now.start_of_day(), 1.day(), 30),
        other => return Err(unknown("period", other, ["hour", "day"])),
    };
    let first = latest.and_then(|latest| latest.checked_sub(step.checked_mul(count - 1)?));
    let first = first.map_err(|error| Refusal::bad(format!("the clock is wrong: {error}")))?;
    let starts: Vec<ZonedDateTime> = first.series(step).take(count as usize + 1).collect();
    let bounds: Vec<Timestamp> = starts.iter().map(ZonedDateTime::timestamp).collect();
    let tallies = site.journal.tallies(query.text("rule"), &bounds)?;
    let periods = starts.iter().zip(tallies).map(|(start, tally)| {
        let start = start.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string();
        json!({ "start": start, "good": tally.good, "failed": tally.failed, "open": tally.open })
    });
    Ok(reply::json(&json!({ "periods": periods.collect::<Vec<_>>() })))
}
