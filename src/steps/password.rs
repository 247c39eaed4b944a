//! The `password` and `password-file` keys that `unpack` and `pack` share.

use super::Scope;
use crate::{
    entry::Values,
    fault::{OnPath, Result},
    pattern::PathTemplate,
    setting::{AtKey, List, Mistake, read_text},
};

/// Has no `Debug`, so that no log can show it.
pub struct Passwords {
    typed: Vec<String>,
    file: Option<PathTemplate>,
}

impl Passwords {
    pub fn compile(password: List, file: Option<&str>, scope: &Scope<'_>) -> Result<Self, Mistake> {
        let typed =
            password.0.iter().map(|text| scope.secrets.expand(text)).collect::<Result<_, _>>();
        let file = file.map(|text| PathTemplate::parse(text, scope.base, &scope.reach, None));
        Ok(Self { typed: typed.at("password")?, file: file.transpose().at("password-file")? })
    }

    /// Whether neither key is set.
    pub fn is_empty(&self) -> bool {
        self.typed.is_empty() && self.file.is_none()
    }

    /// Those of `password`, then the lines of `password-file` that are not empty. The file is read
    /// on each call, so a new password needs no reload.
    pub fn list(&self, values: Values<'_>) -> Result<Vec<String>> {
        let mut list = self.typed.clone();
        if let Some(template) = &self.file {
            let path = template.path(&values)?;
            let text = read_text(&path).on("read the password file", &path)?;
            list.extend(text.lines().filter(|line| !line.is_empty()).map(str::to_owned));
        }
        Ok(list)
    }
}
