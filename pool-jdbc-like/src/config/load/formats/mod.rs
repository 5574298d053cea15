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
use super::{ConfigError, Result};

/// What errors call text that has no file.
pub const TEXT: &str = "<text>";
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
        ConfigFormat::Properties => Ok(properties::read(&text, &origin)),
        ConfigFormat::Yaml => yaml::read(&text).and_then(|trees| flatten(&trees)),
        ConfigFormat::Toml => toml::read(&text).and_then(|tree| flatten(&[tree])),
        ConfigFormat::Json => json::read(&text).and_then(|tree| flatten(&[tree])),
    };
    documents
        .map_err(|Malformed { line, cause }| ConfigError::new(format!("{name}:{line}: {cause}")))
}
