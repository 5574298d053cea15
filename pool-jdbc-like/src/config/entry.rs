//! One key and its value, whatever format they came in.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use super::text::{relaxed, relaxed_eq, strip_prefix_ignore_case, valid_key_part};
use super::{ConfigError, unicode_typos};

pub type Variables = BTreeMap<String, String>;

pub type Document = Vec<Entry>;

/// The syntax of a configuration file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConfigFormat {
    /// `.toml`.
    Toml,
    /// `.yaml` or `.yml`.
    Yaml,
    /// `.json`.
    Json,
    /// Java's `.properties`.
    Properties,
}

#[derive(Clone)]
pub struct Entry {
    /// The key is kept as written, with dots between its levels, as in `druid.filters[0]`.
    pub key: String,
    pub value: Value,
    pub origin: Origin,
    pub line: usize,
    /// The position of its document among all that were read. A higher layer overrides a lower one.
    pub layer: usize,
}

#[derive(Clone)]
pub enum Value {
    /// Numbers are kept as text too, because a password may look like one.
    Text(String),
    /// Placeholders are not expanded in this text, which is a variable's value or already expanded.
    Literal(String),
    Null,
    /// This holds the cause of an error, which is reported only if a source uses the key.
    Unreadable(&'static str),
}

#[derive(Clone)]
pub enum Origin {
    File(Rc<str>, ConfigFormat),
    /// The number is the length of the variable's prefix, such as `DATABASE_`.
    Environment(usize),
}

impl Entry {
    pub fn new(key: &str, value: Value, origin: &Origin, line: usize) -> Self {
        Self {
            key: unicode_typos::correct_key(key),
            value,
            origin: origin.clone(),
            line,
            layer: 0,
        }
    }

    pub fn from_variables(prefix: &str, variables: &Variables) -> Vec<Self> {
        let origin = Origin::Environment(prefix.len());
        let has_prefix = |name: &str| strip_prefix_ignore_case(name, prefix).is_some();
        let variables = variables.iter().filter(|(name, _)| has_prefix(name));
        let entries = variables.map(|(name, value)| Self {
            layer: usize::MAX,
            ..Self::new(name, Value::Literal(value.clone()), &origin, 0)
        });
        entries.collect()
    }

    /// Cuts off a value that a mistyped separator joined to the key, as in `password：secret`.
    pub fn with_separator_checked(mut self) -> Self {
        let start = valid_key_part(&self.key).len();
        if start < self.key.len() {
            self.key.truncate(start);
            self.value = Value::Unreadable("it is not followed by `=`, or by `:` and a space");
        }
        self
    }

    pub fn is_variable(&self) -> bool {
        matches!(self.origin, Origin::Environment(_))
    }

    pub fn is_in(&self, format: ConfigFormat) -> bool {
        matches!(self.origin, Origin::File(_, own) if own == format)
    }

    /// Splits the key at its dots. In a variable such as `POOL_MAX_ACTIVE`, each word is a level.
    pub fn levels(&self) -> impl Iterator<Item = &str> {
        let (key, separators): (_, &[char]) = match self.origin {
            Origin::Environment(prefix) => (&self.key[prefix..], &['_', '.']),
            _ => (&*self.key, &['.', '/', '[', ']']),
        };
        key.split(separators).filter(|level| !level.is_empty())
    }

    /// Whether the key starts with these relaxed levels.
    pub fn is_under(&self, prefix: &[impl AsRef<str>]) -> bool {
        let mut levels = self.levels();
        let mut next_is = |wanted: &str| levels.next().is_some_and(|it| relaxed_eq(it, wanted));
        prefix.iter().all(|level| next_is(level.as_ref()))
    }

    /// Whether it is under `spring.datasource`, in a file or as a variable.
    pub fn is_spring_datasource(&self) -> bool {
        relaxed(&self.key).starts_with("springdatasource")
    }

    /// Whether it is for dynamic-datasource, a Spring library for several sources.
    pub fn is_dynamic_datasource(&self) -> bool {
        relaxed(&self.key).starts_with("springdatasourcedynamic")
    }

    /// Whether `max_wait` here could be Druid's `maxWait`, which takes a number without a unit.
    pub fn may_be_java_key(&self) -> bool {
        let key = self.key.to_ascii_lowercase();
        key.contains("druid")
            || key.contains("hikari")
            || key.starts_with("spring")
            || !(self.is_variable() || self.is_in(ConfigFormat::Toml))
    }

    pub fn is_blank(&self) -> bool {
        matches!(&self.value, Value::Text(text) | Value::Literal(text) if text.is_empty())
    }

    pub fn error(&self, cause: impl fmt::Display) -> ConfigError {
        ConfigError::new(cause).within(self)
    }
}

/// Shows the place and the key, but never the value.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = hide_password(valid_key_part(&self.key));
        match &self.origin {
            Origin::File(file, _) => write!(f, "{file}:{}: `{key}`", self.line),
            Origin::Environment(_) => write!(f, "the variable `{key}`"),
        }
    }
}

/// Cuts `passwordsecret` short, because a missing `=` makes the password part of the key.
fn hide_password(key: &str) -> String {
    let end = key.to_ascii_lowercase().find("password");
    let (start, rest) = key.split_at(end.map_or(key.len(), |at| at + "password".len()));
    match &*relaxed(rest) {
        "" | "callback" | "callbackclassname" | "file" => key.into(),
        _ => format!("{start}..."),
    }
}
