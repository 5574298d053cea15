//! Finds the prefix of the data source keys, such as `spring.datasource`.

use super::entry::{Entry, Value};
use super::names::DRUID_NAMES;
use super::placeholders::Placeholders;
use super::text::{clean_value, relaxed, relaxed_eq};

/// A longer key is taken for another program's, which bounds the work for each key.
pub const MAX_KEY_BYTES: usize = 300;
pub const SPRING: &[&str] = &["spring", "datasource"];
const STANDARD_PREFIXES: [&[&str]; 4] = [SPRING, &["druid"], &["datasource"], &["datasources"]];
const SCHEMES: [&str; 6] = [
    "jdbc:",
    "sqlite:",
    "postgres:",
    "postgresql:",
    "mysql:",
    "mariadb:",
];

pub enum Prefix {
    /// Keys count without a prefix, as `url` and `maxActive` do.
    Empty,
    /// The URL is under `spring.datasource`, `datasource` or `datasources`.
    Standard,
    /// The database URLs are under another prefix, such as `jdbc` in `jdbc.url`.
    Custom(Vec<String>),
}

impl Prefix {
    pub fn find(entries: &[Entry], placeholders: &Placeholders<'_>) -> Self {
        // In `hikari.properties`, `dataSource.` marks the driver's properties and is no prefix.
        if entries.iter().any(|it| it.key == "dataSourceClassName") {
            return Self::Empty;
        }
        let urls = entries.iter().filter(|entry| {
            !entry.is_variable()
                && entry.key.len() <= MAX_KEY_BYTES
                && entry.levels().last().is_some_and(is_url)
        });
        let (mut has_druid, mut has_unprefixed, mut common) = (false, false, None::<Vec<String>>);
        for entry in urls {
            let mut levels: Vec<_> = entry.levels().map(relaxed).collect();
            levels.pop();
            // `druid.stat-view-servlet.url` is not a source's URL.
            let has_wildcard =
                |at| DRUID_NAMES.is_wildcard(levels.get(at..=at).unwrap_or_default());
            match standard_prefix(entry).filter(|it| !has_wildcard(it.len())) {
                Some(["druid"]) => has_druid = true,
                Some(_) => return Self::Standard,
                None if levels.is_empty() => {
                    has_unprefixed |= may_be_database(entry, placeholders, true)
                }
                None if may_be_database(entry, placeholders, false) => {
                    let common = common.get_or_insert_with(|| levels.clone());
                    let shared = common.iter().zip(&levels).take_while(|(a, b)| a == b);
                    common.truncate(shared.count());
                }
                None => {}
            }
        }
        match common {
            Some(levels) if !has_druid && !has_unprefixed => Self::Custom(levels),
            _ => Self::Empty,
        }
    }

    /// Counts the key's levels that belong to a prefix: 2 for `spring.datasource.url`.
    pub fn levels_in(&self, entry: &Entry) -> Option<usize> {
        let custom = match self {
            _ if entry.is_variable() => return Some(0),
            Self::Custom(levels) => entry.is_under(levels).then_some(levels.len()),
            _ => None,
        };
        custom.max(standard_prefix(entry).map(|it| it.len()))
    }
}

fn standard_prefix(entry: &Entry) -> Option<&'static [&'static str]> {
    STANDARD_PREFIXES.into_iter().find(|it| entry.is_under(it))
}

pub fn is_url(name: &str) -> bool {
    relaxed_eq(name, "url") || relaxed_eq(name, "jdbcurl")
}

/// Whether the value has a database's scheme. With an unset placeholder, `if_unknown` decides.
pub fn may_be_database(entry: &Entry, placeholders: &Placeholders<'_>, if_unknown: bool) -> bool {
    let url = placeholders.text(entry);
    let has_scheme = |url: &str| SCHEMES.iter().any(|scheme| url.starts_with(scheme));
    url.map_or_else(
        |_| if_unknown || matches!(&entry.value, Value::Text(text) if has_scheme(text)),
        |url| has_scheme(clean_value(&url)),
    )
}
