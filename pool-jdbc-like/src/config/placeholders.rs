//! Expands `${NAME}` and `${NAME:default}` as Spring does.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;

use super::Result;
use super::entry::{Entry, Value, Variables};
use super::text::{is_property_name, relaxed};

const MAX_DEPTH: usize = 32;
/// One load may read this many bytes of values. Placeholders and shared keys multiply a file's
/// size.
const MAX_WORK: usize = 64 << 20;
/// Each value counts as this many bytes more than its length, so that empty ones add up too.
const WORK_PER_VALUE: usize = 256;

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

    /// Returns the entry's value with its placeholders expanded. Null gives an empty string.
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

    /// Counts an entry towards `MAX_WORK` without expanding it.
    pub fn count_entry(&self, entry: &Entry) -> Result<()> {
        self.count_bytes(0).map_err(|_| entry.error(TOO_MUCH_WORK))
    }

    fn count_bytes(&self, bytes: usize) -> Result<(), Failure> {
        self.work.update(|work| work + WORK_PER_VALUE + bytes);
        match self.work.get() > MAX_WORK {
            true => Err(Failure::Other(TOO_MUCH_WORK)),
            false => Ok(()),
        }
    }

    fn value(&self, value: &Value, depth: usize) -> Result<String, Failure> {
        match value {
            Value::Text(text) => self.expand(text, depth),
            Value::Literal(text) => self.count_bytes(text.len()).map(|()| text.clone()),
            Value::Null => Ok(String::new()),
            Value::Unreadable(cause) => Err(Failure::Other(cause)),
        }
    }

    fn expand(&self, mut text: &str, depth: usize) -> Result<String, Failure> {
        self.count_bytes(text.len())?;
        if depth > MAX_DEPTH {
            return Err(Failure::Other(TOO_DEEP));
        }
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once("${") {
            if let Some(before) = before.strip_suffix('\\') {
                expanded.extend([before, "${"]);
                text = after;
                continue;
            }
            let Some(end) = find_outside_braces(after, '}') else {
                break;
            };
            let (name, default) = match find_outside_braces(&after[..end], ':') {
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

    /// Finds a variable, such as `DB_HOST` for `${db.host}`, or else another key.
    fn look_up(&self, name: &str) -> Option<Value> {
        let upper = name.to_ascii_uppercase().replace('.', "_");
        let spellings = [name, &upper.replace('-', ""), &upper.replace('-', "_")];
        if let Some(value) = spellings.iter().find_map(|name| self.variables.get(*name)) {
            return Some(Value::Literal(value.clone()));
        }
        // `${PASSWORD}` means a variable, and not the key `password` that it is the value of.
        let entry = self.by_key().get(&relaxed(name))?;
        (name.contains(char::is_lowercase) || entry.key == name).then(|| entry.value.clone())
    }

    fn by_key(&self) -> &HashMap<String, &'a Entry> {
        let keyed = self
            .entries
            .iter()
            .map(|entry| (relaxed(&entry.key), entry));
        self.by_key.get_or_init(|| keyed.collect())
    }
}

const TOO_DEEP: &str = "its placeholders go in a circle, or nest over 32 deep";
const TOO_MUCH_WORK: &str = "the placeholders and shared keys expand to more than 64 MiB";

fn find_outside_braces(text: &str, wanted: char) -> Option<usize> {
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

/// A password may contain `${...}` by chance, so an error shows only what is clearly a name.
fn may_be_shown(name: &str, entry: &Entry) -> bool {
    let is_whole = matches!(&entry.value, Value::Text(text) if *text == format!("${{{name}}}"));
    let is_conventional = name.contains(['.', '_']) || !name.contains(char::is_lowercase);
    let is_meant = match relaxed(&entry.key).ends_with("password") {
        true => is_whole && is_conventional,
        false => is_whole || is_conventional,
    };
    is_meant && name.len() <= 100 && is_property_name(name)
}
