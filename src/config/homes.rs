//! Where a key belongs that stands in the wrong table. In TOML that is easily done: a key that is
//! added at the end of a file joins the last table there.

use serde_json::Value;

/// A hint, if some table takes this key.
pub fn of(key: &str) -> Option<String> {
    let schema = super::schema();
    let top = &schema["properties"];
    let rule = &top["rule"]["items"];
    let steps = rule["properties"]["pipeline"]["items"]["oneOf"].as_array()?;
    let takes = |table: &Value| table["properties"].get(key).is_some();
    let tables = [
        (&schema, "at the top of the file, above the first table"),
        (&top["defaults"], "in `[defaults]`"),
        (rule, "in the rule, above any `[[rule.pipeline]]`"),
        (&schema["definitions"]["Limits"], "in a rule's `limits`"),
        (&top["notify"]["items"], "in `[[notify]]`"),
        (&schema["definitions"]["HttpSettings"], "in `[http]`"),
        (&schema["definitions"]["SmtpSettings"], "in `[smtp]`"),
        (&schema["definitions"]["ServerSettings"], "in a location with a `url`"),
        (&schema["definitions"]["Expect"], "in a rule's `expect`"),
    ];
    let mut homes: Vec<String> =
        tables.into_iter().filter(|home| takes(home.0)).map(|home| home.1.to_owned()).collect();
    let ops: Vec<&str> =
        steps.iter().filter(|step| takes(step)).filter_map(|step| step["title"].as_str()).collect();
    match ops.len() {
        0 => {}
        count if count == steps.len() => homes.push("in a step".into()),
        _ => homes.push(format!("in the `{}` step", ops.join("` or `"))),
    }
    (!homes.is_empty()).then(|| format!("it belongs {}", homes.join(", or ")))
}
