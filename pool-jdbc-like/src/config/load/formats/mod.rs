//! From a file to documents of flat entries.
//!
//! The parsers' own errors quote the line, which may hold a password, so only their causes are kept.

mod json;
mod properties;
mod toml;
mod tree;
mod yaml;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::entry::{Entry, Origin};
use super::{ConfigError, Result, lookalikes};

/// What errors call text that has no file.
pub const TEXT: &str = "<text>";
pub const MAVEN_TOKEN: &str = "it is a Maven placeholder, `@...@`: fill it in, or read the file that \
    the build writes";
const MAX_BYTES: usize = 1 << 20;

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

/// In the order in which Spring stacks them.
pub const EXTENSIONS: [(&str, ConfigFormat); 5] = [
    ("json", ConfigFormat::Json),
    ("toml", ConfigFormat::Toml),
    ("yaml", ConfigFormat::Yaml),
    ("yml", ConfigFormat::Yaml),
    ("properties", ConfigFormat::Properties),
];

/// A mistake in a file's syntax.
struct Malformed {
    line: usize,
    cause: String,
}

impl Malformed {
    fn at(line: usize, cause: impl fmt::Display) -> Self {
        let cause = cause.to_string();
        Self { line, cause }
    }
}

pub fn read_file(path: &Path) -> Result<Vec<Document>> {
    let name = path.display().to_string();
    let extension = path.extension().unwrap_or_default();
    let mut formats = EXTENSIONS.iter();
    let Some((_, format)) = formats.find(|(known, _)| extension.eq_ignore_ascii_case(known)) else {
        let cause = "the name must end in .toml, .yaml, .yml, .json or .properties";
        return Err(ConfigError::new(cause).within(name));
    };
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| ConfigError::new(format!("cannot be read: {error}")).within(&name))?;
    read_bytes(&name, *format, &bytes)
}

pub fn read_bytes(name: &str, format: ConfigFormat, bytes: &[u8]) -> Result<Vec<Document>> {
    if bytes.len() > MAX_BYTES {
        return Err(ConfigError::new("it is larger than the limit of 1 MiB").within(name));
    }
    // This obeys a byte order mark. Other encodings give U+FFFD, which is refused in our own values.
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        let cause = "it is not text, or is UTF-16 without a byte order mark: save it as UTF-8";
        return Err(ConfigError::new(cause).within(name));
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let origin = Origin::File(name.into(), format);
    let flatten = |trees: &[_]| tree::flatten(trees, &origin);
    let documents = match format {
        ConfigFormat::Properties => properties::read(&text, &origin),
        ConfigFormat::Yaml => yaml::read(&text).and_then(|trees| flatten(&trees)),
        ConfigFormat::Toml => toml::read(&text).and_then(|tree| flatten(&[tree])),
        ConfigFormat::Json => json::read(&text).and_then(|tree| flatten(&[tree])),
    };
    documents.map_err(|Malformed { line, cause }| {
        let hint = lookalike_near(&text, line).or_else(|| foreign_comment(&text, line));
        let hint = hint.unwrap_or_default();
        ConfigError::new(format!("{name}:{line}: {cause}{hint}"))
    })
}

/// A parser often stumbles only on the line after the mistake.
fn lookalike_near(text: &str, line: usize) -> Option<String> {
    let mut near = (1..)
        .zip(text.lines())
        .take(line)
        .skip(line.saturating_sub(2));
    near.find_map(|(number, line)| {
        let before_comment = line.split('#').next()?;
        let odd = before_comment.chars().find_map(lookalikes::describe)?;
        Some(format!("; line {number} has {odd}"))
    })
}

fn foreign_comment(text: &str, line: usize) -> Option<String> {
    let is_comment = |line: &str| line.starts_with("//") || line.starts_with(';');
    let at = text
        .lines()
        .take(line)
        .map(str::trim)
        .position(is_comment)?;
    Some(format!("; line {} is not a comment in this format", at + 1))
}

pub fn is_maven_token(value: &str) -> bool {
    let name = value
        .strip_prefix('@')
        .and_then(|rest| rest.strip_suffix('@'));
    name.is_some_and(|name| {
        !name.is_empty()
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    })
}
