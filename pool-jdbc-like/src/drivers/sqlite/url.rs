//! `sqlite:` URLs, as sqlx and the JDBC driver spell them.

use std::time::Duration;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::target::Target;
use crate::session::{self, FactoryError, Settings};

/// The parameters that SQLite itself reads from a `file:` URI.
const URI_PARAMETERS: &str = "immutable mode modeof nolock psow vfs";
const URI_SYNTAX: &AsciiSet = &CONTROLS.add(b'%').add(b'?').add(b'#');
/// These are ignored: they concern Java's types, or locking that the factory already does.
const WITHOUT_EFFECT: &str =
    "cache date_class date_precision date_string_format shared_cache transaction_mode";

impl Target {
    /// Reads a `sqlite:` or `jdbc:sqlite:` URL.
    pub fn parse(url: &str, settings: &mut Settings) -> session::Result<Self> {
        if settings.schema.as_ref().is_some_and(|name| name != "main") {
            return Err(FactoryError::permanent("schema cannot be chosen on SQLite"));
        }
        let invalid = |why| FactoryError::permanent(format!("invalid connection URL: {why}"));
        parse(url, settings).map_err(invalid)
    }
}

fn parse(url: &str, settings: &mut Settings) -> Result<Target, String> {
    let jdbc = url.strip_prefix("jdbc:");
    let rest = jdbc.unwrap_or(url).strip_prefix("sqlite:");
    let rest = rest.ok_or("it must start with sqlite:")?;
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut path = path.strip_prefix("//").unwrap_or(path);
    // The JDBC driver leaves foreign keys off, and with them on, `INSERT OR REPLACE` on a parent
    // would delete its children. This comes first, so that the URL can turn them on.
    let mut pragmas = Vec::from_iter(jdbc.map(|_| "PRAGMA foreign_keys = OFF".to_owned()));
    let mut uri_parameters = Vec::new();
    settings.wal = true;
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').ok_or("a parameter has no value")?;
        let (name, value) = (name.to_ascii_lowercase(), value.to_ascii_lowercase());
        let bad_value = || format!("invalid value for `{name}`");
        match (&*name, &*value) {
            ("mode", "memory") => path = ":memory:",
            ("mode", "ro" | "rw" | "rwc") => uri_parameters.push(format!("mode={value}")),
            ("mode", _) => return Err(bad_value()),
            ("journal_mode", "wal") => {
                settings.wal = true;
                pragmas.retain(|earlier| !earlier.contains(&name));
            }
            ("busy_timeout", millis) => {
                let millis = millis.parse().map_err(|_| bad_value())?;
                settings.busy_timeout = Duration::from_millis(millis);
            }
            ("key" | "hexkey" | "password" | "cipher", _) => {
                let reason = format!("`{name}` asks for encryption, which this SQLite lacks");
                return Err(reason);
            }
            _ if is_among(&name, WITHOUT_EFFECT) => {}
            _ if is_among(&name, URI_PARAMETERS) => {
                uri_parameters.push(format!("{name}{}", &pair[name.len()..]));
            }
            _ if is_valid_pragma(&name, &value)? => {
                settings.wal &= name != "journal_mode";
                pragmas.push(format!("PRAGMA {name} = {value}"));
            }
            _ => return Err(bad_value()),
        }
    }
    let mut target = if is_among(path, ":memory: file::memory:") {
        settings.wal = false;
        Target::new(":memory:".as_ref())
    } else {
        Target::new(file_path(path, &uri_parameters)?.as_ref())
    };
    target.pragmas = pragmas;
    Ok(target)
}

/// Checks one of the PRAGMAs that the JDBC driver takes as parameters, because SQLite would take a
/// misspelt value for "off".
fn is_valid_pragma(name: &str, value: &str) -> Result<bool, String> {
    let values = match name {
        "cache_size" | "journal_size_limit" | "max_page_count" | "mmap_size"
        | "wal_autocheckpoint" => return Ok(value.parse::<i64>().is_ok()),
        "case_sensitive_like" | "defer_foreign_keys" | "foreign_keys" | "recursive_triggers" => {
            "true false on off yes no 1 0"
        }
        "journal_mode" => "delete truncate persist memory off",
        "locking_mode" => "normal exclusive",
        "secure_delete" => "true false on off 1 0 fast",
        "synchronous" => "off normal full extra 0 1 2 3",
        "temp_store" => "default file memory 0 1 2",
        _ => return Err(format!("unknown parameter `{name}`")),
    };
    Ok(is_among(value, values))
}

/// Decodes the URL's path. With parameters it becomes a `file:` URI, since only that can have any.
fn file_path(path: &str, uri_parameters: &[String]) -> Result<String, String> {
    let mut path = path.to_owned();
    if path.is_empty() {
        return Err("it names no file: give a path, or sqlite::memory:".into());
    } else if path.starts_with(":resource:") {
        return Err(":resource: is Java's class path: give the file's own path".into());
    } else if !path.starts_with("file:") {
        let decoded = percent_decode_str(&path).decode_utf8();
        path = decoded.map_err(|_| "a percent-escape is not UTF-8")?.into();
        if !uri_parameters.is_empty() {
            let absolute = std::path::absolute(&path).map_err(|error| error.to_string())?;
            let absolute = absolute.to_string_lossy();
            path = format!("file:{}", utf8_percent_encode(&absolute, URI_SYNTAX));
        }
    }
    if !uri_parameters.is_empty() {
        path = format!("{path}?{}", uri_parameters.join("&"));
    }
    Ok(path)
}

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known == word)
}
