//! One key and its value, whatever format they came in.

use std::fmt;
use std::rc::Rc;

use super::{ConfigError, ConfigFormat, Variables, lookalikes};

#[derive(Clone)]
pub struct Entry {
    /// As written, with dots between the levels and `[0]` after an item of a list.
    pub key: String,
    pub value: Value,
    pub origin: Origin,
    pub line: usize,
    /// Which document it is in. A higher one wins.
    pub layer: usize,
}

#[derive(Clone)]
pub enum Value {
    /// Numbers stay as they were written too, because a password may look like one.
    Text(String),
    /// Text in which `${` means nothing.
    Literal(String),
    Null,
    /// Why it cannot be read, which matters only if the key is ours.
    Unreadable(&'static str),
}

#[derive(Clone)]
pub enum Origin {
    File(Rc<str>, ConfigFormat),
    /// A variable, and the length of its prefix.
    Environment(usize),
}

impl Entry {
    pub fn new(key: &str, value: Value, origin: &Origin, line: usize) -> Self {
        Self {
            key: lookalikes::plain_key(key).into(),
            value,
            origin: origin.clone(),
            line,
            layer: 0,
        }
    }

    pub fn from_variables(prefix: &str, variables: &Variables) -> Vec<Self> {
        let origin = Origin::Environment(prefix.len());
        let variables = variables
            .iter()
            .filter(|(name, _)| strip_prefix(name, prefix).is_some());
        let entries = variables.map(|(name, value)| Self {
            layer: usize::MAX,
            ..Self::new(name, Value::Literal(value.clone()), &origin, 0)
        });
        entries.collect()
    }

    /// After a mistyped separator, such as a full-width colon, the value has become part of the key.
    pub fn with_separator_checked(mut self) -> Self {
        let start = plain_start(&self.key).len();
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

    /// The levels of the key. A variable does not tell levels from words, so it gives each word.
    pub fn segments(&self) -> impl Iterator<Item = &str> {
        let (key, separators): (_, &[char]) = match self.origin {
            Origin::Environment(prefix) => (&self.key[prefix..], &['_', '.']),
            _ => (&*self.key, &['.', '/', '[', ']']),
        };
        key.split(separators).filter(|segment| !segment.is_empty())
    }

    /// Whether the key starts with these levels, however it is spelt.
    pub fn is_under(&self, levels: &[impl AsRef<str>]) -> bool {
        let mut segments = self.segments();
        levels.iter().all(|level| {
            segments
                .next()
                .is_some_and(|next| is_spelt(next, level.as_ref()))
        })
    }

    /// Whether it is under `spring.datasource`, in a file or as a variable.
    pub fn is_springs(&self) -> bool {
        normal(&self.key).starts_with("springdatasource")
    }

    /// Whether it is for dynamic-datasource, a Spring library for several sources.
    pub fn is_dynamic(&self) -> bool {
        normal(&self.key).starts_with("springdatasourcedynamic")
    }

    /// Whether a name that Druid shares with us, such as `max_wait`, could be meant as Druid's.
    pub fn may_be_javas(&self) -> bool {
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

/// Where it is, and its key.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = up_to_password(plain_start(&self.key));
        match &self.origin {
            Origin::File(file, _) => {
                write!(f, "{file}:{}: `{key}`", self.line)
            }
            Origin::Environment(_) => write!(f, "the variable `{key}`"),
        }
    }
}

/// A key up to its first odd character. After a mistyped separator, the rest is the value.
pub fn plain_start(key: &str) -> &str {
    let is_odd = |c: char| !c.is_alphanumeric() && !"._-[]/".contains(c);
    key.split(is_odd).next().unwrap_or_default()
}

/// If a password's separator was left out, the rest of its key is the password.
fn up_to_password(key: &str) -> String {
    let end = key.to_ascii_lowercase().find("password");
    let (start, rest) = key.split_at(end.map_or(key.len(), |at| at + "password".len()));
    match &*normal(rest) {
        "" | "callback" | "callbackclassname" | "file" => key.into(),
        _ => format!("{start}..."),
    }
}

/// In any letter case.
pub fn strip_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// The one form of `maxActive`, `max-active` and `MAX_ACTIVE`.
pub fn normal(name: &str) -> String {
    letters(name).collect()
}

pub fn is_spelt(name: &str, normal: &str) -> bool {
    letters(name).eq(normal.chars())
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    let letters = name.chars().filter(|c| !matches!(c, '-' | '_' | '.'));
    letters.map(|c| c.to_ascii_lowercase())
}
