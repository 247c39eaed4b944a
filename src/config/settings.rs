//! The keys of a configuration, as typed. Their comments become the JSON Schema.

use std::{collections::BTreeMap, num::NonZero};

use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde::{Deserialize, Deserializer, de};
use serde_json::{Value, json};

use crate::{
    meter::Limits,
    rule::{Existing, Watch},
    setting::{List, Mode, Span},
    steps,
    store::{Mtime, Overwrite, TargetNames},
};

/// Keys that are split off and read on their own, so that their mistakes keep their places.
pub const TOP_PARTS: [&str; 4] = ["rule", "defaults", "template", "notify"];
pub const RULE_PARTS: [&str; 5] = ["name", "input", "pipeline", "extends", "vars"];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct TopSettings {
    /// Holds the journal. The default is `/var/lib/dropwright` for a file under `/etc`, else `.dropwright/` beside it.
    pub state_dir: Option<String>,
    /// Holds a file for each `${secret:NAME}` that systemd does not provide. The default is `secrets/` beside the configuration.
    pub secrets_dir: Option<String>,
    /// A `postgres://` URL, for agents that share the work. The default is SQLite in `state-dir`.
    pub journal: Option<String>,
    /// What this agent is called in a shared journal. The default is the host name.
    pub agent_name: Option<String>,
    /// How long an agent of a shared journal may be silent before others take its runs. The default is `"15s"`.
    pub lease: Option<Span>,
    /// Runs at one time. The default is the number of cores.
    pub workers: Option<NonZero<u16>>,
    /// The age at which finished runs leave the journal. The default is `"90d"`.
    #[serde(default = "keep_history")]
    pub keep_history: Span,
    /// Globs of further files with rules.
    #[serde(default)]
    pub include: List,
    /// Named folders, here or on a server, for paths that begin with `NAME:` and for `target-data-uri`. `tmp` is the system's temporary folder.
    #[serde(default)]
    pub locations: BTreeMap<String, super::locations::LocationSettings>,
    pub http: Option<super::http::HttpSettings>,
    pub smtp: Option<super::smtp::SmtpSettings>,
}

#[derive(Deserialize, JsonSchema)]
pub struct RuleIdentity {
    /// Unique. A renamed rule with the same `input` keeps its history.
    pub name: String,
    /// Globs. A file belongs to the first rule that matches it. With a `/` at its end, a glob takes whole folders.
    pub input: List,
}

#[derive(Deserialize, JsonSchema)]
pub struct Inheritance {
    /// The name of a `[template.NAME]` table. The rule starts from its keys.
    pub extends: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct RuleSettings {
    /// Globs on the path below the input folder.
    pub exclude: List,
    /// For all globs of the rule.
    pub case_sensitive: bool,
    /// What to do with files that lie there when the rule first sees its folder.
    pub existing: Existing,
    /// How long an input must stay unchanged. The default is `"2s"`, or a minute where open writers cannot be seen.
    pub settle: Option<Span>,
    /// How old the mtime of an input must be.
    pub min_age: Option<Span>,
    /// Template of a file that must exist first, beside the input or inside a folder input. It may hold wildcards.
    pub ready_marker: Option<String>,
    /// Likewise, a file of SHA-256, SHA-512, SHA-1, MD5 or SFV sums that must agree with the input.
    pub checksum_file: Option<String>,
    /// Templates of files beside the input that it waits for. They enter the pipeline after it, and leave with it.
    pub companions: List,
    /// How long an incomplete input may stay unchanged before it has failed. The default is `"10m"`.
    pub incomplete_timeout: Option<Span>,
    /// Paths that must exist, such as a file on a mounted share. Otherwise the rule waits.
    pub require: List,
    /// How new files are found.
    pub watch: Watch,
    /// The pause between scans when polling. The default is `"5s"`, and `"1m"` on a server.
    pub poll_interval: Option<Span>,
    /// Ready inputs form one run: after a duration from the first, or at a local time such as `"02:00"`.
    pub collect: Option<String>,
    /// `false`: one run at a time, in order.
    pub parallel: Option<bool>,
    /// The first value of `${counter}`. The default is 1.
    pub counter_start: Option<u32>,
    /// What to do with content that this rule has delivered from the same subfolder before.
    pub duplicates: Duplicates,
    /// With no successful run for this long, the rule is overdue.
    pub expect_every: Option<Span>,
    /// Deadlines: with no successful run on that day by that time, the rule is overdue.
    #[schemars(with = "List<super::expect::Expect>")]
    pub expect: super::expect::Expectations,
    /// A path template. Ending in `/` appends `${entry_path}`.
    pub target: Option<String>,
    /// Instead of `target`: a template inside a named location, as in `"${entry_path}@tmp"`.
    pub target_data_uri: Option<String>,
    /// What happens when a target exists. By default it is replaced, but set aside first if it is a last copy. With `collect`, the default is `"rename"`.
    pub overwrite: Option<Overwrite>,
    /// What is published when some entries fail.
    pub publish: Publish,
    /// The mode of published files, or `"input"` for that of the input.
    pub file_mode: Option<FileMode>,
    /// The mode of the folders that a run makes.
    pub dir_mode: Option<Mode>,
    /// The owner of published files and folders: a name, a number, or `"input"` for that of the input.
    pub owner: Option<Account>,
    /// The group of published files and folders: a name, a number, or `"input"` for that of the input.
    pub group: Option<Account>,
    /// The modification time of published files.
    pub mtime: Mtime,
    /// Whether names are made fit for Windows clients.
    pub target_names: TargetNames,
    /// Where files lie until they are published, on the target's file system. The default is a hidden folder at the target.
    pub staging_dir: Option<String>,
    /// Template of an empty file, in the target root, that appears after all outputs.
    pub done_marker: Option<String>,
    /// Template of the run's result table. Its extension picks the format, and `.txt` gives a report for the sender.
    pub results: Option<String>,
    /// Whether to fill the result table's `sha256` column.
    pub results_sha256: bool,
    /// What happens to an input after a good run: `"keep"`, `"delete"` or `{ move = "template" }`.
    #[serde(deserialize_with = "on_success")]
    pub on_success: OnSuccess,
    /// What happens to an input that failed: `"keep"` or `{ move = "template" }`.
    #[serde(deserialize_with = "on_failure")]
    pub on_failure: OnFailure,
    /// The age at which an output is deleted, if it is unchanged.
    pub delete_outputs_after: Option<Span>,
    /// The age at which an input that `on-success` moved is deleted, if it is unchanged.
    pub delete_moved_after: Option<Span>,
    /// How many of the inputs that `on-success` moved are kept. The older ones are deleted.
    pub keep_moved: Option<usize>,
    /// Whether to remove the folders that a run or a deletion of old files has emptied.
    pub remove_empty_folders: bool,
    /// Whether files are flushed to disk.
    pub durability: Durability,
    /// Past a limit the run fails at once.
    pub limits: Limits,
}

#[derive(Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Duplicates {
    #[default]
    Process,
    Skip,
}

#[derive(Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Publish {
    #[default]
    AllOrNothing,
    /// Leave out each entry that failed, with all made from it. The run is `partial`.
    WhatWorked,
}

#[derive(Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Durability {
    #[default]
    Full,
    /// Safe against a killed process, not against a power cut.
    None,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnSuccess {
    #[default]
    Keep,
    Delete,
    /// A template. Ending in `/` appends `${input_path}`.
    Move(String),
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnFailure {
    #[default]
    Keep,
    /// A template. Ending in `/` appends `${input_path}`. `NAME.error.txt` is written beside the file.
    Move(String),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a name in quotes or a number")]
pub enum Account {
    Of(OfInput),
    Number(u32),
    Name(String),
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = r#"a mode is written in octal and in quotes, like "0640", or as "input""#
)]
pub enum FileMode {
    Fixed(Mode),
    Of(OfInput),
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OfInput {
    Input,
}

fn on_success<'de, D: Deserializer<'de>>(value: D) -> Result<OnSuccess, D::Error> {
    let forms = r#"write "keep", "delete" or { move = "done/" }"#;
    OnSuccess::deserialize(value).map_err(|_| de::Error::custom(forms))
}

fn on_failure<'de, D: Deserializer<'de>>(value: D) -> Result<OnFailure, D::Error> {
    let forms = r#"write "keep" or { move = "failed/" }"#;
    OnFailure::deserialize(value).map_err(|_| de::Error::custom(forms))
}

fn keep_history() -> Span {
    Span::secs(90 * 86_400)
}

/// The JSON Schema of a configuration file.
pub fn schema() -> Value {
    let mut generator: SchemaGenerator = SchemaSettings::draft07().into_generator();
    let mut defaults = RuleSettings::json_schema(&mut generator).to_value();
    let about = "The steps between input and target. With none, the file is delivered as it is.";
    defaults["properties"]["pipeline"] =
        json!({ "description": about, "type": "array", "items": steps::schema(&mut generator) });
    defaults["properties"]["vars"] = json!({
        "description": "Values for `${var:NAME}`, which is filled in in every text of the rule.",
        "type": "object",
        "additionalProperties": { "type": ["string", "integer"] },
    });
    let identity = RuleIdentity::json_schema(&mut generator).to_value();
    let inheritance = Inheritance::json_schema(&mut generator).to_value();
    let mut template = defaults.clone();
    template["properties"]["input"] = identity["properties"]["input"].clone();
    template["properties"]["extends"] = inheritance["properties"]["extends"].clone();
    let mut rule = template.clone();
    rule["properties"]["name"] = identity["properties"]["name"].clone();
    rule["required"] = json!(["name"]);

    let notify = super::notify::NotifySettings::json_schema(&mut generator);
    let mut top = generator.into_root_schema_for::<TopSettings>().to_value();
    top["title"] = json!("dropwright configuration");
    defaults["description"] = json!("Values for any rule key but `name`, `input` and `extends`.");
    top["properties"]["defaults"] = defaults;
    top["properties"]["template"] = json!({
        "description": "Named sets of any rule keys but `name`, for rules to start from with `extends`.",
        "type": "object",
        "additionalProperties": template,
    });
    let about = "One table for each rule. It pairs inputs with a pipeline and a target.";
    top["properties"]["rule"] = json!({ "description": about, "type": "array", "items": rule });
    let about = "One table for each recipient of notifications.";
    top["properties"]["notify"] = json!({ "description": about, "type": "array", "items": notify });
    top
}
