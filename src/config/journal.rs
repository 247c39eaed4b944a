//! `journal`, and the keys of an agent that shares one.

use std::{path::Path, time::Duration};

use super::{fixed_text, settings::TopSettings};
use crate::{
    fs,
    journal::{Folder, Home, Server},
    postgres::Address,
    setting::{AtKey, Mistake, Secrets},
};

pub fn compile(
    settings: &TopSettings,
    state_dir: &Path,
    file: &Path,
    secrets: &Secrets,
) -> Result<Home, Mistake> {
    let Some(url) = &settings.journal else {
        let key = match (&settings.agent_name, &settings.lease) {
            (None, None) => {
                let (state_dir, config_file) = (state_dir.to_owned(), file.to_owned());
                return Ok(Home::Folder(Folder { state_dir, config_file }));
            }
            (Some(_), _) => "agent-name",
            (None, Some(_)) => "lease",
        };
        return Err(Mistake::new(format!("`{key}` is for agents that share a `journal`"))
            .hint("set `journal` to a postgres:// URL, or remove this key")
            .key(key));
    };
    let address =
        secrets.expand(url).and_then(|url| Address::parse(&url, fs::parent(file))).at("journal")?;
    let name = settings.agent_name.as_deref().map(fixed_text).transpose().at("agent-name")?;
    let agent = name.filter(|name| !name.is_empty()).unwrap_or_else(fs::hostname);
    let lease = settings.lease.map_or(Server::USUAL_LEASE, |lease| lease.0);
    if !(Duration::from_secs(1)..=Duration::from_secs(3600)).contains(&lease) {
        return Err(Mistake::new("`lease` must be between \"1s\" and \"1h\"").key("lease"));
    }
    Ok(Home::Server(Box::new(Server { address, agent, lease })))
}
