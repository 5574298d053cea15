//! Reads a file into documents of flat entries.
//!
//! A parser's full error may quote a line with a password, so only its cause is passed on.

mod json;
mod properties;
mod syntax_error;
mod toml;
mod tree;
mod yaml;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use self::syntax_error::SyntaxError;
use super::entry::{ConfigFormat, Document, Origin};
use super::{ConfigError, Result, unicode_typos};

/// Errors show this as the file name of text that was given in code.
pub const TEXT_NAME: &str = "<text>";

const MAX_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub enum Input {
    File(PathBuf),
    Text(ConfigFormat, String),
}

/// A later extension's profile file overrides an earlier one's, as in Spring.
pub const EXTENSIONS: [(&str, ConfigFormat); 5] = [
    ("json", ConfigFormat::Json),
    ("toml", ConfigFormat::Toml),
    ("yaml", ConfigFormat::Yaml),
    ("yml", ConfigFormat::Yaml),
    ("properties", ConfigFormat::Properties),
];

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
    documents.map_err(|SyntaxError { line, cause }| {
        let hint = unicode_typo_hint(&text, line).or_else(|| comment_syntax_hint(&text, line));
        let hint = hint.unwrap_or_default();
        ConfigError::new(format!("{name}:{line}: {cause}{hint}"))
    })
}

/// Checks the line before the error too, because a parser often fails one line late.
fn unicode_typo_hint(text: &str, line: usize) -> Option<String> {
    let up_to_error = (1..).zip(text.lines()).take(line);
    let mut near = up_to_error.skip(line.saturating_sub(2));
    near.find_map(|(number, line)| {
        let before_comment = line.split('#').next()?;
        let typo = before_comment.chars().find_map(unicode_typos::describe)?;
        Some(format!("; line {number} has {typo}"))
    })
}

fn comment_syntax_hint(text: &str, line: usize) -> Option<String> {
    let is_comment = |line: &str| line.starts_with("//") || line.starts_with(';');
    let mut up_to_error = text.lines().take(line).map(str::trim);
    let at = up_to_error.position(is_comment)?;
    Some(format!("; line {} is not a comment in this format", at + 1))
}
