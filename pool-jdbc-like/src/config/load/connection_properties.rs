//! The driver's properties: HikariCP's `dataSourceProperties`, and Druid's `connectionProperties`,
//! which holds settings for Druid too.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::convert::bare;
use super::entry::{Entry, Value, normal, plain_start, strip_prefix};
use super::placeholders::Placeholders;
use super::setting::{Rank, Setting, winners};
use super::vocabulary::{self, Meaning};
use super::{ConfigFormat, Result};

#[derive(Default)]
pub struct ConnectionProperties<'a> {
    pub settings: Vec<Setting<'a>>,
    /// A later one overrides an earlier one of its name.
    pub for_driver: Vec<Property<'a>>,
}

pub struct Property<'a> {
    pub name: String,
    pub value: String,
    pub setting: &'a Setting<'a>,
}

impl<'a> ConnectionProperties<'a> {
    pub fn read(settings: &[&'a Setting<'a>], placeholders: &Placeholders<'_>) -> Result<Self> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for &setting in settings {
            if let Meaning::ConnectionProperties | Meaning::ConnectionProperty = setting.meaning {
                groups
                    .entry(normal(&setting.name))
                    .or_default()
                    .push(setting);
            }
        }
        let mut properties = Self::default();
        for setting in groups.values().flat_map(|group| winners(group)) {
            let entry = &*setting.entry;
            let text = placeholders.text(entry)?;
            if let Meaning::ConnectionProperty = setting.meaning {
                let name = property_name(setting);
                // As in other values, only a password keeps its quotes and its comment.
                let is_password = normal(&name).contains("password");
                let is_exact = is_password || !entry.is_in(ConfigFormat::Properties);
                properties.add(setting, &name, if is_exact { &text } else { bare(&text) });
                continue;
            }
            let pairs = bare(&text).split([';', '\n']);
            for pair in pairs.filter(|pair| !pair.trim().is_empty()) {
                let no_value = || entry.error("expected name=value pairs, with `;` between them");
                let (name, value) = pair.split_once('=').ok_or_else(no_value)?;
                placeholders.charge(entry)?;
                properties.add(setting, name.trim(), value);
            }
        }
        let standing = |it: &Property<'_>| (it.setting.is_named, it.setting.entry.layer);
        properties.for_driver.sort_by_key(standing);
        Ok(properties)
    }

    fn add(&mut self, parent: &'a Setting<'a>, name: &str, value: &str) {
        let (for_druid, value) = (strip_prefix(name, "druid"), value.trim());
        if parent.is_hikaris() || for_druid.or(strip_prefix(name, "config")).is_none() {
            self.for_driver
                .extend((!value.is_empty()).then(|| Property {
                    name: name.into(),
                    value: value.into(),
                    setting: parent,
                }));
            return;
        }
        let name = plain_start(for_druid.unwrap_or(name)).trim_start_matches('.');
        let words: Vec<_> = name.split('.').take(10).map(normal).collect();
        let slip = || vocabulary::closest(&words.concat()).map(Meaning::Misspelt);
        let meaning = vocabulary::look_up(&words)
            .or_else(slip)
            .unwrap_or(Meaning::Unknown);
        let Entry {
            key,
            origin,
            line,
            layer,
            ..
        } = &*parent.entry;
        let key = match parent.meaning {
            Meaning::ConnectionProperties => &format!("{key}[{name}]"),
            _ => key,
        };
        let entry = Entry {
            layer: *layer,
            ..Entry::new(key, Value::Literal(value.into()), origin, *line)
        };
        self.settings.push(Setting {
            is_named: parent.is_named,
            ..Setting::new(Cow::Owned(entry), name, meaning, Rank::ConnectionProperty)
        });
    }
}

/// What follows `connect-properties` in a key of its own.
fn property_name(setting: &Setting<'_>) -> String {
    let start = setting.name.to_ascii_lowercase().find("properties");
    let rest = &setting.name[start.unwrap_or_default()..];
    let (_, name) = rest.split_once(['.', '_']).unwrap_or_default();
    match setting.entry.is_variable() {
        true => name.replace('_', "").to_ascii_lowercase(),
        false => name.into(),
    }
}
