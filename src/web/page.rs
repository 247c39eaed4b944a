//! The status page as one document. With a token, a browser could load no second file: it sends
//! `Authorization` only where a script tells it to.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use sha2::{Digest, Sha256};

use super::reply::{self, Reply};

const HTML: &str = include_str!("page/index.html");
const STYLE: &str = include_str!("page/style.css");

/// Each comes after those that it imports, and each `import` is one line.
const MODULES: [&str; 10] = [
    include_str!("page/dom.js"),
    include_str!("page/words.js"),
    include_str!("page/api.js"),
    include_str!("page/place.js"),
    include_str!("page/upload.js"),
    include_str!("page/status.js"),
    include_str!("page/chart.js"),
    include_str!("page/runs.js"),
    include_str!("page/run.js"),
    include_str!("page/main.js"),
];

static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    let lines = MODULES.iter().flat_map(|module| module.split_inclusive('\n'));
    lines.filter(|line| !line.starts_with("import ")).collect()
});

pub fn reply() -> Reply {
    static PAGE: LazyLock<String> =
        LazyLock::new(|| HTML.replace("/* style */", STYLE).replace("/* script */", &SCRIPT));
    reply::whole("text/html; charset=utf-8", PAGE.as_str())
}

/// Only this script and this style may run, and text can never be parsed as markup.
pub fn policy() -> &'static str {
    static POLICY: LazyLock<String> = LazyLock::new(|| {
        let hash = |text: &str| BASE64_STANDARD.encode(Sha256::digest(text));
        format!(
            "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; connect-src 'self'; \
            img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
            require-trusted-types-for 'script'",
            hash(&SCRIPT),
            hash(STYLE)
        )
    });
    &POLICY
}
