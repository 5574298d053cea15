//! What a load has to say besides its result.

use std::collections::HashSet;
use std::fmt;

use super::entry::{Entry, normal};
use super::setting::Setting;
use super::{ConfigError, Result};

const MAX_WARNINGS: usize = 200;
const MAX_ERRORS: usize = 20;

/// Each is given once, though several sources may share its key.
#[derive(Default)]
pub struct Warnings {
    lines: Vec<String>,
    seen: HashSet<String>,
    has_more: bool,
}

impl Warnings {
    pub fn add(&mut self, entry: &Entry, message: impl fmt::Display) {
        self.add_line(format!("{entry}: {message}"));
    }

    fn add_line(&mut self, line: String) {
        if self.lines.len() == MAX_WARNINGS {
            self.has_more = true;
            return;
        }
        if self.seen.insert(line.clone()) {
            self.lines.push(line);
        }
    }

    pub fn into_lines(mut self) -> Vec<String> {
        let more = self
            .has_more
            .then(|| "further warnings are left out".into());
        self.lines.extend(more);
        self.lines
    }
}

/// One source's mistakes, gathered so that they can all be mended in one go.
pub struct Report<'a> {
    warnings: &'a mut Warnings,
    errors: Vec<String>,
    /// The normal forms of what is in `ignore_unsupported`.
    acknowledged: HashSet<String>,
}

impl<'a> Report<'a> {
    pub fn new(warnings: &'a mut Warnings) -> Self {
        Self {
            warnings,
            errors: Vec::new(),
            acknowledged: HashSet::new(),
        }
    }

    pub fn acknowledge<'n>(&mut self, names: impl Iterator<Item = &'n str>) {
        self.acknowledged.extend(names.map(normal));
    }

    pub fn has_acknowledged(&self, name: &str) -> bool {
        self.acknowledged.contains(&normal(name))
    }

    /// By its whole key, its name, or a level that it is under.
    pub fn is_acknowledged(&self, setting: &Setting<'_>) -> bool {
        let covers = |name: &str| {
            let levels = name.match_indices('.').map(|(at, _)| &name[..at]);
            levels.chain([name]).any(|name| self.has_acknowledged(name))
        };
        !self.acknowledged.is_empty()
            && (self.has_acknowledged(&setting.entry.key)
                || covers(&setting.name)
                || setting.is_hikaris() && covers(&format!("hikari.{}", setting.name)))
    }

    pub fn warn(&mut self, setting: &Setting<'_>, message: impl fmt::Display) {
        if !self.is_acknowledged(setting) {
            self.warnings.add(&setting.entry, message);
        }
    }

    pub fn no_effect(&mut self, setting: &Setting<'_>, reason: impl fmt::Display) {
        self.warn(setting, format_args!("no effect: {reason}"));
    }

    /// Turns an error into a warning.
    pub fn keep_default(&mut self, setting: &Setting<'_>, error: &ConfigError) {
        if !self.is_acknowledged(setting) {
            (self.warnings).add_line(format!("{error}; until then its default holds"));
        }
    }

    pub fn error(&mut self, setting: &Setting<'_>, cause: impl fmt::Display) {
        self.fail(&setting.entry.error(cause));
    }

    pub fn fail(&mut self, error: &ConfigError) {
        let error = error.to_string();
        if self.errors.len() < MAX_ERRORS && !self.errors.contains(&error) {
            self.errors.push(error);
        }
    }

    pub fn verdict(&self) -> Result<()> {
        match self.errors.is_empty() {
            true => Ok(()),
            false => Err(ConfigError::new(self.errors.join("\n"))),
        }
    }
}
