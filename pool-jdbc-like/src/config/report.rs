//! The warnings of a load, and the errors of the source that is being built.

use std::collections::HashSet;
use std::fmt;

use super::setting::Setting;
use super::text::relaxed;
use super::{ConfigError, Result};

const MAX_WARNINGS: usize = 200;
const MAX_ERRORS: usize = 20;

#[derive(Default)]
pub struct Report {
    /// Each warning is listed once, though several sources may share its key.
    pub warnings: Vec<String>,
    /// The current source's errors are collected, so that the user can fix them all at once.
    errors: Vec<String>,
    /// The relaxed names in the current source's `ignore_unsupported`.
    ignored: HashSet<String>,
}

impl Report {
    pub fn start_source(&mut self) {
        self.errors.clear();
        self.ignored.clear();
    }

    pub fn add_warning(&mut self, line: String) {
        if self.warnings.len() == MAX_WARNINGS {
            self.warnings.push("further warnings are left out".into());
        } else if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&line) {
            self.warnings.push(line);
        }
    }

    pub fn ignore<'n>(&mut self, names: impl Iterator<Item = &'n str>) {
        self.ignored.extend(names.map(relaxed));
    }

    pub fn ignores_name(&self, name: &str) -> bool {
        self.ignored.contains(&relaxed(name))
    }

    /// Whether `ignore_unsupported` lists the setting's whole key, its name or a parent level.
    pub fn ignores(&self, setting: &Setting) -> bool {
        let covers = |name: &str| {
            let levels = name.match_indices('.').map(|(at, _)| &name[..at]);
            levels.chain([name]).any(|name| self.ignores_name(name))
        };
        !self.ignored.is_empty()
            && (self.ignores_name(&setting.entry.key)
                || covers(&setting.name)
                || setting.in_hikari_section() && covers(&format!("hikari.{}", setting.name)))
    }

    pub fn warn(&mut self, setting: &Setting, message: impl fmt::Display) {
        if !self.ignores(setting) {
            self.add_warning(format!("{}: {message}", setting.entry));
        }
    }

    pub fn no_effect(&mut self, setting: &Setting, reason: impl fmt::Display) {
        self.warn(setting, format_args!("no effect: {reason}"));
    }

    pub fn add_error(&mut self, error: ConfigError) {
        let error = error.to_string();
        if self.errors.len() < MAX_ERRORS && !self.errors.contains(&error) {
            self.errors.push(error);
        }
    }

    pub fn fail_if_errors(&self) -> Result<()> {
        match self.errors.is_empty() {
            true => Ok(()),
            false => Err(ConfigError::new(self.errors.join("\n"))),
        }
    }
}
