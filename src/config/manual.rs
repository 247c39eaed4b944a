//! The manual page `dropwright.toml(5)`, made from the JSON Schema so that the two cannot differ.

use clap_mangen::roff::{Inline, Roff, bold, roman};
use serde_json::Value;

const INTRODUCTION: [&str; 3] = [
    "One TOML file holds the rules of `dropwright`(1). A rule pairs inputs with a pipeline and a \
     target. A run is one rule applied to one input, and an entry is a file on its way through the \
     pipeline. `dropwright check` validates the file, and `dropwright try` shows what a rule makes \
     of a sample.",
    "A relative path starts from the folder of the file. One text may stand for a list of one. \
     Sizes are written like \"100MB\" or \"1GiB\", durations like \"10m\" or \"30d\", and modes like \
     \"0640\".",
    "Globs, the variables of templates and complete rules to copy are in `configuration.md` and \
     `cookbook.md`, in /usr/share/doc/dropwright/docs.",
];

struct Page<'s> {
    roff: Roff,
    schema: &'s Value,
}

/// The page, in the format of `man`.
pub fn manual_page() -> String {
    let schema = super::settings::schema();
    let mut page = Page { roff: Roff::new(), schema: &schema };
    let source = concat!("dropwright ", env!("CARGO_PKG_VERSION"));
    page.roff.control("TH", ["dropwright.toml", "5", " ", source]);
    page.section("NAME").text([roman("dropwright.toml - the configuration of dropwright")]);
    page.section("DESCRIPTION");
    for paragraph in INTRODUCTION {
        page.roff.control("PP", []).text(prose(paragraph));
    }
    let rule = &schema["properties"]["rule"]["items"];
    page.section("TOP-LEVEL KEYS");
    page.keys(&schema, "", &["rule", "defaults", "template"]);
    page.section("RULE KEYS");
    page.keys(rule, "", &["pipeline"]);
    page.section("STEPS");
    for step in list(&rule["properties"]["pipeline"]["items"]["oneOf"]) {
        page.roff.control("SS", step["title"].as_str());
        page.roff.text(prose(step["description"].as_str().unwrap_or_default()));
        page.keys(step, "", &[]);
    }
    page.section("EXAMPLE").control("nf", []);
    for line in include_str!("../../config/starter.toml").lines() {
        page.roff.text([roman(line)]);
    }
    page.roff.control("fi", []);
    page.section("SEE ALSO").text(prose("`dropwright`(1), `dropwright-check`(1)"));
    page.roff.render()
}

impl<'s> Page<'s> {
    fn section(&mut self, title: &str) -> &mut Roff {
        self.roff.control("SH", [title])
    }

    /// Describes each key of a table, and then the keys inside it, unless it is one of `elsewhere`.
    fn keys(&mut self, table: &'s Value, prefix: &str, elsewhere: &[&str]) {
        for (key, value) in table["properties"].as_object().into_iter().flatten() {
            let name = format!("{prefix}{key}");
            let forms = self.forms(value);
            let about = forms.iter().find_map(|form| form["description"].as_str());
            let mut text = about.unwrap_or_default().to_owned();
            if list(&table["required"]).iter().any(|required| required == key) {
                text += " Required.";
            } else if !value["default"].is_null() {
                text += &format!(" The default is `{}`.", value["default"]);
            }
            self.roff.control("TP", []).text([bold(&name)]).text(prose(&text));
            if elsewhere.contains(&key.as_str()) {
                continue;
            }
            for form in &forms {
                let words = list(&form["enum"]).iter().chain(form.get("const"));
                for word in words.filter(|word| word.is_string()) {
                    let meaning = form.get("const").and(form["description"].as_str());
                    let line = format!("`{word}` {}", meaning.unwrap_or_default());
                    self.roff.control("br", []).text(prose(&line));
                }
            }
            for form in forms {
                self.keys(form, &format!("{name}."), &[]);
                for named in self.forms(&form["additionalProperties"]) {
                    self.keys(named, &format!("{name}.NAME."), &[]);
                }
            }
        }
    }

    /// A schema, and all that it refers to or offers as a choice or as the item of a list.
    fn forms(&self, value: &'s Value) -> Vec<&'s Value> {
        let named =
            value["$ref"].as_str().and_then(|to| self.schema.pointer(to.strip_prefix('#')?));
        let choices = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|key| list(&value[key]));
        let mut forms = vec![value];
        for inner in named.into_iter().chain(choices).chain(value.get("items")) {
            for form in self.forms(inner) {
                if !forms.contains(&form) {
                    forms.push(form);
                }
            }
        }
        forms
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// What stands between backticks is bold.
fn prose(text: &str) -> Vec<Inline> {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let piece =
        |(index, piece): (usize, &str)| if index % 2 == 0 { roman(piece) } else { bold(piece) };
    text.split('`').enumerate().filter(|(_, piece)| !piece.is_empty()).map(piece).collect()
}
