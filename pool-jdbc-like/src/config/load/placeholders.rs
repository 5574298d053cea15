//! `${NAME}` and `${NAME:default}`, as Spring reads them.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;

use super::entry::{Entry, Value, normal};
use super::{Result, Variables};

const MAX_DEPTH: usize = 32;
/// The most text that one load may go through. Placeholders and shared keys both multiply it.
const MAX_WORK: usize = 64 << 20;
/// What reading a value costs, besides its length.
const OVERHEAD: usize = 256;

pub struct Placeholders<'a> {
    entries: &'a [Entry],
    by_key: OnceCell<HashMap<String, &'a Entry>>,
    variables: &'a Variables,
    work: Cell<usize>,
}

enum Failure {
    Unset(String),
    Other(&'static str),
}

impl<'a> Placeholders<'a> {
    pub fn new(entries: &'a [Entry], variables: &'a Variables) -> Self {
        Self {
            entries,
            by_key: OnceCell::new(),
            variables,
            work: Cell::new(0),
        }
    }

    /// The entry's value, with its placeholders filled in. Null is empty.
    pub fn text(&self, entry: &Entry) -> Result<String> {
        match self.value(&entry.value, 0) {
            Ok(text) if text.contains(char::REPLACEMENT_CHARACTER) => {
                Err(entry.error("its value is not UTF-8: save the file as UTF-8"))
            }
            Ok(text) => Ok(text),
            Err(Failure::Other(cause)) => Err(entry.error(cause)),
            Err(Failure::Unset(name)) if may_be_shown(&name, entry) => Err(entry.error(format!(
                "`{name}` is not set: set the variable, or give a default as `${{{name}:default}}`"
            ))),
            Err(Failure::Unset(_)) => Err(entry.error(
                "a `${...}` in it names nothing that is set; if it is plain text, write `\\${`",
            )),
        }
    }

    /// Counts an entry that is looked at without being read.
    pub fn charge(&self, entry: &Entry) -> Result<()> {
        self.spend(0).map_err(|_| entry.error(TOO_MUCH))
    }

    fn spend(&self, bytes: usize) -> Result<(), Failure> {
        self.work.update(|work| work + OVERHEAD + bytes);
        match self.work.get() > MAX_WORK {
            true => Err(Failure::Other(TOO_MUCH)),
            false => Ok(()),
        }
    }

    fn value(&self, value: &Value, depth: usize) -> Result<String, Failure> {
        match value {
            Value::Text(text) => self.expand(text, depth),
            Value::Literal(text) => self.spend(text.len()).map(|()| text.clone()),
            Value::Null => Ok(String::new()),
            Value::Unreadable(cause) => Err(Failure::Other(cause)),
        }
    }

    fn expand(&self, mut text: &str, depth: usize) -> Result<String, Failure> {
        self.spend(text.len())?;
        if depth > MAX_DEPTH {
            return Err(Failure::Other(
                "its placeholders go in a circle, or nest over 32 deep",
            ));
        }
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once("${") {
            if let Some(before) = before.strip_suffix('\\') {
                expanded.extend([before, "${"]);
                text = after;
                continue;
            }
            let Some(end) = outside_braces(after, '}') else {
                break;
            };
            let (name, default) = match outside_braces(&after[..end], ':') {
                Some(colon) => (&after[..colon], Some(&after[colon + 1..end])),
                None => (&after[..end], None),
            };
            let name = self.expand(name.trim(), depth + 1)?;
            expanded += before;
            expanded += &match (self.look_up(&name), default) {
                (Some(value), _) => self.value(&value, depth + 1)?,
                (None, Some(default)) => self.expand(default, depth + 1)?,
                (None, None) => return Err(Failure::Unset(name)),
            };
            text = &after[end + 1..];
        }
        Ok(expanded + text)
    }

    /// A variable, also in Spring's relaxed spellings, or else another key.
    fn look_up(&self, name: &str) -> Option<Value> {
        let upper = name.to_ascii_uppercase().replace('.', "_");
        let spellings = [name, &upper.replace('-', ""), &upper.replace('-', "_")];
        if let Some(value) = spellings.iter().find_map(|name| self.variables.get(*name)) {
            return Some(Value::Literal(value.clone()));
        }
        // `${PASSWORD}` means a variable, and not the key `password` that it is the value of.
        if !name.contains(|c: char| c.is_lowercase()) {
            let exact = self
                .by_key()
                .get(&normal(name))
                .filter(|entry| entry.key == name);
            return exact.map(|entry| entry.value.clone());
        }
        Some(self.by_key().get(&normal(name))?.value.clone())
    }

    fn by_key(&self) -> &HashMap<String, &'a Entry> {
        let keyed = self.entries.iter().map(|entry| (normal(&entry.key), entry));
        self.by_key.get_or_init(|| keyed.collect())
    }
}

const TOO_MUCH: &str = "the placeholders and shared keys expand to more than 64 MiB";

fn outside_braces(text: &str, wanted: char) -> Option<usize> {
    let mut depth = 0_usize;
    text.find(|character| {
        let is_found = depth == 0 && character == wanted;
        match character {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_found
    })
}

/// A password may hold `${...}` by chance, so a name is shown only if it is plainly meant as one.
fn may_be_shown(name: &str, entry: &Entry) -> bool {
    let is_name = name.len() <= 100
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let is_whole = matches!(&entry.value, Value::Text(text) if *text == format!("${{{name}}}"));
    let is_conventional = name.contains(['.', '_']) || !name.contains(char::is_lowercase);
    let is_password = normal(&entry.key).ends_with("password");
    is_name
        && if is_password {
            is_whole && is_conventional
        } else {
            is_whole || is_conventional
        }
}
