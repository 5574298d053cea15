//! Which sources a file has, and which keys belong to each. A key without a source's name is shared.

use std::collections::HashMap;

use super::convert::{bare, flag};
use super::entry::{Entry, normal};
use super::home::Home;
use super::key::{self, Key};
use super::placeholders::Placeholders;
use super::setting::Setting;
use super::{ConfigError, Result};

const DEFAULT: &str = "default";
const MAX_SOURCES: usize = 1000;

pub struct Found<'a> {
    pub sources: Vec<Source<'a>>,
    pub shared: Vec<Setting<'a>>,
    /// The normal form of the main source's name.
    pub main: String,
}

pub struct Source<'a> {
    pub name: String,
    pub settings: Vec<Setting<'a>>,
    /// Both it and the shared keys have a URL, so the shared login is another database's.
    pub has_own_login: bool,
}

impl Source<'_> {
    fn new(name: String) -> Self {
        Self {
            name,
            settings: Vec::new(),
            has_own_login: false,
        }
    }

    pub fn is_default(&self) -> bool {
        self.name == DEFAULT
    }
}

pub fn find<'a>(entries: &'a [Entry], placeholders: &Placeholders<'_>) -> Result<Found<'a>> {
    let home = Home::find(entries, placeholders);
    let keys: Vec<_> = entries
        .iter()
        .filter_map(|entry| Key::new(entry, &home))
        .collect();

    let (mut sources, mut by_name) = (Vec::new(), HashMap::new());
    for name in keys
        .iter()
        .filter_map(|key| key.source_name(&home, placeholders))
    {
        by_name.entry(normal(&name)).or_insert_with(|| {
            sources.push(Source::new(name));
            sources.len() - 1
        });
    }
    if sources.len() > MAX_SOURCES {
        return Err(ConfigError::new(format!(
            "there are more than {MAX_SOURCES} sources"
        )));
    }

    let astray = entries.iter().filter(|entry| home.root(entry).is_none());
    let mut shared: Vec<_> = astray.filter_map(key::astray).collect();
    for mut key in keys {
        match key.take_name(&by_name) {
            Some(source) => sources[source].settings.extend(key.setting(true)),
            None => shared.extend(key.setting(false)),
        }
    }

    let has_url = |settings: &[Setting<'_>]| {
        settings
            .iter()
            .any(|it| it.sets("url") && !it.entry.is_blank())
    };
    let last = |settings: &[Setting<'_>], name| {
        let setting = settings
            .iter()
            .filter(|it| it.sets(name))
            .max_by_key(|it| it.entry.layer)?;
        Some(bare(&placeholders.text(&setting.entry).ok()?).to_owned())
    };
    let is_enabled = |settings: &[Setting<'_>]| {
        last(settings, "~enabled").and_then(|it| flag(&it)) != Some(false)
    };
    let has_default = has_url(&shared);
    sources.retain_mut(|source| {
        source.has_own_login = has_default && has_url(&source.settings);
        let inherits_url = has_default && !source.settings.iter().any(|it| it.sets("url"));
        is_enabled(&source.settings) && (has_url(&source.settings) || inherits_url)
    });
    if has_default && !by_name.contains_key(DEFAULT) {
        sources.insert(0, Source::new(DEFAULT.into()));
    }
    let main = normal(&last(&shared, "~primary").unwrap_or(DEFAULT.into()));
    Ok(Found {
        sources,
        shared,
        main,
    })
}
