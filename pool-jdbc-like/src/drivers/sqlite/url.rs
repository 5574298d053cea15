//! `sqlite:` URLs, as sqlx and the JDBC driver spell them.

use std::time::Duration;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

/// What SQLite itself reads from a `file:` URI.
const URI_PARAMETERS: [&str; 6] = ["immutable", "mode", "modeof", "nolock", "psow", "vfs"];
const URI_SYNTAX: &AsciiSet = &CONTROLS.add(b'%').add(b'?').add(b'#');

const SWITCH: &[&str] = &["true", "false", "on", "off", "yes", "no", "1", "0"];
const NUMBER: &[&str] = &[];
/// The PRAGMAs that the JDBC driver takes as parameters, and their values. SQLite takes a misspelt
/// value for "off", so they are checked here.
const PRAGMAS: [(&str, &[&str]); 14] = [
    ("cache_size", NUMBER),
    ("case_sensitive_like", SWITCH),
    ("defer_foreign_keys", SWITCH),
    ("foreign_keys", SWITCH),
    (
        "journal_mode",
        &["delete", "truncate", "persist", "memory", "off"],
    ),
    ("journal_size_limit", NUMBER),
    ("locking_mode", &["normal", "exclusive"]),
    ("max_page_count", NUMBER),
    ("mmap_size", NUMBER),
    ("recursive_triggers", SWITCH),
    (
        "secure_delete",
        &["true", "false", "on", "off", "1", "0", "fast"],
    ),
    (
        "synchronous",
        &["off", "normal", "full", "extra", "0", "1", "2", "3"],
    ),
    ("temp_store", &["default", "file", "memory", "0", "1", "2"]),
    ("wal_autocheckpoint", NUMBER),
];
/// They concern Java's types, or ask for locking that the factory sees to.
const WITHOUT_EFFECT: [&str; 6] = [
    "cache",
    "date_class",
    "date_precision",
    "date_string_format",
    "shared_cache",
    "transaction_mode",
];

pub struct SqliteUrl {
    /// What `SqliteFactory::new` takes.
    pub path: String,
    pub pragmas: Vec<String>,
    pub busy_timeout: Duration,
    pub wal: bool,
}

impl SqliteUrl {
    /// Reads what follows `sqlite:`.
    pub fn parse(rest: &str, busy_timeout: Duration) -> Result<Self, String> {
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut url = Self {
            path: path.strip_prefix("//").unwrap_or(path).into(),
            pragmas: Vec::new(),
            busy_timeout,
            wal: true,
        };
        let mut in_memory = [":memory:", "file::memory:"].contains(&&*url.path);
        let mut for_sqlite = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').ok_or("a parameter has no value")?;
            let (name, value) = (name.to_ascii_lowercase(), value.to_ascii_lowercase());
            let bad_value = || format!("invalid value for `{name}`");
            match (&*name, &*value) {
                ("mode", "memory") => in_memory = true,
                ("mode", "ro" | "rw" | "rwc") => for_sqlite.push(format!("mode={value}")),
                ("mode", _) => return Err(bad_value()),
                ("journal_mode", "wal") => {
                    url.wal = true;
                    url.pragmas.retain(|earlier| !earlier.contains(&name));
                }
                ("busy_timeout", millis) => {
                    let millis = millis.parse().map_err(|_| bad_value())?;
                    url.busy_timeout = Duration::from_millis(millis);
                }
                ("key" | "hexkey" | "password" | "cipher", _) => {
                    return Err(format!(
                        "`{name}` asks for encryption, which this SQLite lacks"
                    ));
                }
                _ if WITHOUT_EFFECT.contains(&&*name) => {}
                _ if URI_PARAMETERS.contains(&&*name) => {
                    for_sqlite.push(format!("{name}{}", &pair[name.len()..]));
                }
                _ => {
                    let pragma = PRAGMAS.iter().find(|(known, _)| *known == name);
                    let (_, values) =
                        pragma.ok_or_else(|| format!("unknown parameter `{name}`"))?;
                    let is_number = values.is_empty() && value.parse::<i64>().is_ok();
                    if !is_number && !values.contains(&&*value) {
                        return Err(bad_value());
                    }
                    url.wal &= name != "journal_mode";
                    url.pragmas.push(format!("PRAGMA {name} = {value}"));
                }
            }
        }

        if in_memory {
            (url.path, url.wal) = (":memory:".into(), false);
            return Ok(url);
        } else if url.path.is_empty() {
            return Err("it names no file: give a path, or sqlite::memory:".into());
        } else if url.path.starts_with(":resource:") {
            return Err(":resource: is Java's class path: give the file's own path".into());
        } else if !url.path.starts_with("file:") {
            let decoded = percent_decode_str(&url.path).decode_utf8();
            url.path = decoded.map_err(|_| "a percent-escape is not UTF-8")?.into();
            if !for_sqlite.is_empty() {
                let path = std::path::absolute(&url.path).map_err(|error| error.to_string())?;
                let path = path.to_string_lossy();
                url.path = format!("file:{}", utf8_percent_encode(&path, URI_SYNTAX));
            }
        }
        if !for_sqlite.is_empty() {
            url.path = format!("{}?{}", url.path, for_sqlite.join("&"));
        }
        Ok(url)
    }
}
