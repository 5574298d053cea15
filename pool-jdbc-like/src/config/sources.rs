//! Groups the settings by data source. A key without a source's name is shared by all.

use std::collections::HashMap;

use super::convert::parse_boolean;
use super::entry::Entry;
use super::key::{self, Key};
use super::placeholders::Placeholders;
use super::prefix::Prefix;
use super::setting::Setting;
use super::text::{clean_value, relaxed};
use super::{ConfigError, Result};

const DEFAULT: &str = "default";
const MAX_SOURCES: usize = 1000;

pub struct FoundSources {
    pub sources: Vec<Source>,
    pub shared: Vec<Setting>,
    /// The relaxed name of the main source.
    pub main: String,
}

pub struct Source {
    pub name: String,
    pub settings: Vec<Setting>,
    /// This source and the shared keys each have a URL, so the shared login is another database's.
    has_own_database: bool,
}

impl Source {
    fn new(name: String) -> Self {
        Self {
            name,
            settings: Vec::new(),
            has_own_database: false,
        }
    }

    pub fn is_default(&self) -> bool {
        self.name == DEFAULT
    }

    pub fn inherits(&self, shared: &Setting) -> bool {
        // Spring gives `spring.datasource.hikari` only to the pool of the unnamed URL.
        let is_hikari = shared.in_hikari_section() && !shared.entry.is_dynamic_datasource();
        let is_for_default = self.has_own_database && (shared.sets_login() || is_hikari);
        self.is_default() || !(shared.sets("name") || is_for_default)
    }
}

pub fn find(entries: &[Entry], placeholders: &Placeholders<'_>) -> Result<FoundSources> {
    let prefix = Prefix::find(entries, placeholders);
    let keys = entries.iter().filter_map(|entry| Key::new(entry, &prefix));
    let keys: Vec<_> = keys.collect();

    let (mut sources, mut by_name) = (Vec::new(), HashMap::new());
    let source_name = |key: &Key<'_>| key.source_name(&prefix, placeholders);
    for name in keys.iter().filter_map(source_name) {
        by_name.entry(relaxed(&name)).or_insert_with(|| {
            sources.push(Source::new(name));
            sources.len() - 1
        });
    }
    if sources.len() > MAX_SOURCES {
        let cause = format!("there are more than {MAX_SOURCES} sources");
        return Err(ConfigError::new(cause));
    }

    let unprefixed = entries.iter().filter(|it| prefix.levels_in(it).is_none());
    let mut shared: Vec<_> = unprefixed.filter_map(key::misplaced_setting).collect();
    for mut key in keys {
        match key.take_source(&by_name) {
            Some(source) => sources[source].settings.extend(key.setting(true)),
            None => shared.extend(key.setting(false)),
        }
    }

    let is_url = |it: &Setting| it.sets("url") && !it.entry.is_blank();
    let last_value = |settings: &[Setting], name| {
        let settings = settings.iter().filter(|it| it.sets(name));
        let last = settings.max_by_key(|it| it.entry.layer)?;
        Some(clean_value(&placeholders.text(&last.entry).ok()?).to_owned())
    };
    let has_default = shared.iter().any(is_url);
    sources.retain_mut(|source| {
        let has_url = source.settings.iter().any(is_url);
        let inherits_url = has_default && !source.settings.iter().any(|it| it.sets("url"));
        let enabled = last_value(&source.settings, "~enabled").and_then(|it| parse_boolean(&it));
        source.has_own_database = has_default && has_url;
        enabled != Some(false) && (has_url || inherits_url)
    });
    if has_default && !by_name.contains_key(DEFAULT) {
        sources.insert(0, Source::new(DEFAULT.into()));
    }
    let main = relaxed(&last_value(&shared, "~primary").unwrap_or(DEFAULT.into()));
    Ok(FoundSources {
        sources,
        shared,
        main,
    })
}
