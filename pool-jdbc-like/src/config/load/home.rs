//! Where a file keeps its sources.

use super::convert::bare;
use super::entry::{Entry, Value, is_spelt, normal};
use super::placeholders::Placeholders;
use super::vocabulary;

/// No key of ours is longer.
pub const MAX_KEY: usize = 300;
const ROOTS: [&[&str]; 4] = [
    &["spring", "datasource"],
    &["druid"],
    &["datasource"],
    &["datasources"],
];
const SCHEMES: [&str; 6] = [
    "jdbc:",
    "sqlite:",
    "postgres:",
    "postgresql:",
    "mysql:",
    "mariadb:",
];

pub enum Home {
    Bare,
    /// Under the usual roots.
    Rooted,
    /// Under a prefix of its own, such as `jdbc`. Only a database's URL there gives it away.
    Custom(Vec<String>),
}

impl Home {
    pub fn find(entries: &[Entry], placeholders: &Placeholders<'_>) -> Self {
        // In HikariCP's own file, `dataSource.url` is the driver's and the pool's keys are bare.
        if entries.iter().any(|it| it.key == "dataSourceClassName") {
            return Self::Bare;
        }
        let urls = entries.iter().filter(|entry| {
            !entry.is_variable()
                && entry.key.len() <= MAX_KEY
                && entry.segments().last().is_some_and(is_url)
        });
        let (mut has_druid, mut has_bare, mut common) = (false, false, None::<Vec<String>>);
        for entry in urls {
            let mut prefix: Vec<_> = entry.segments().map(normal).collect();
            prefix.pop();
            let root = ROOTS.iter().find(|root| entry.is_under(root));
            match root.filter(|root| {
                !vocabulary::is_family(prefix.get(root.len()..=root.len()).unwrap_or_default())
            }) {
                Some(["druid"]) => has_druid = true,
                Some(_) => return Self::Rooted,
                None if prefix.is_empty() => has_bare |= may_be_database(entry, placeholders, true),
                None if may_be_database(entry, placeholders, false) => {
                    let common = common.get_or_insert_with(|| prefix.clone());
                    let shared = common.iter().zip(&prefix).take_while(|(a, b)| a == b);
                    common.truncate(shared.count());
                }
                None => {}
            }
        }
        match common {
            Some(prefix) if !has_druid && !has_bare => Self::Custom(prefix),
            _ => Self::Bare,
        }
    }

    /// How many of the key's segments are a root.
    pub fn root(&self, entry: &Entry) -> Option<usize> {
        let custom = match self {
            _ if entry.is_variable() => return Some(0),
            Self::Custom(prefix) => entry.is_under(prefix).then_some(prefix.len()),
            _ => None,
        };
        let usual = ROOTS.iter().find(|root| entry.is_under(root));
        custom.max(usual.map(|root| root.len()))
    }
}

pub fn is_spring(entry: &Entry) -> bool {
    entry.is_under(ROOTS[0])
}

pub fn is_url(name: &str) -> bool {
    is_spelt(name, "url") || is_spelt(name, "jdbcurl")
}

pub fn may_be_database(entry: &Entry, placeholders: &Placeholders<'_>, if_unknown: bool) -> bool {
    let url = placeholders.text(entry);
    let has_scheme = |url: &str| SCHEMES.iter().any(|scheme| url.starts_with(scheme));
    url.map_or_else(
        |_| if_unknown || matches!(&entry.value, Value::Text(text) if has_scheme(text)),
        |url| has_scheme(bare(&url)),
    )
}
