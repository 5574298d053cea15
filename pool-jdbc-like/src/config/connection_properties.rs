//! The driver's properties: HikariCP's `dataSourceProperties`, and Druid's `connectionProperties`,
//! which holds settings for Druid too.

use std::collections::BTreeMap;

use super::Result;
use super::entry::{ConfigFormat, Entry, Value};
use super::names::{Binding, DRUID_NAMES};
use super::placeholders::Placeholders;
use super::setting::{Precedence, Setting, highest_precedence};
use super::text::{clean_value, relaxed, strip_prefix_ignore_case, valid_key_part};

#[derive(Default)]
pub struct ConnectionProperties {
    pub settings: Vec<Setting>,
    /// A later property overrides an earlier one of the same name.
    pub for_driver: Vec<Property>,
}

pub struct Property {
    pub name: String,
    pub value: String,
    pub setting: Setting,
}

impl ConnectionProperties {
    pub fn read(settings: &[Setting], placeholders: &Placeholders<'_>) -> Result<Self> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for setting in settings {
            if let Binding::ConnectionProperties | Binding::ConnectionProperty = setting.binding {
                let group = groups.entry(relaxed(&setting.name)).or_default();
                group.push(setting);
            }
        }
        let mut properties = Self::default();
        for setting in groups.into_values().flat_map(highest_precedence) {
            let entry = &*setting.entry;
            let text = placeholders.text(entry)?;
            if let Binding::ConnectionProperty = setting.binding {
                let name = property_name(setting);
                // As in other values, only a password keeps its quotes and its comment.
                let is_password = relaxed(&name).contains("password");
                let is_exact = is_password || !entry.is_in(ConfigFormat::Properties);
                let value = if is_exact { &text } else { clean_value(&text) };
                properties.add(setting, &name, value);
                continue;
            }
            let pairs = clean_value(&text).split([';', '\n']);
            for pair in pairs.filter(|pair| !pair.trim().is_empty()) {
                let no_value = || entry.error("expected name=value pairs, with `;` between them");
                let (name, value) = pair.split_once('=').ok_or_else(no_value)?;
                placeholders.count_entry(entry)?;
                properties.add(setting, name.trim(), value);
            }
        }
        let order = |it: &Property| (it.setting.is_named, it.setting.entry.layer);
        properties.for_driver.sort_by_key(order);
        Ok(properties)
    }

    fn add(&mut self, parent: &Setting, name: &str, value: &str) {
        let value = value.trim();
        // `druid.stat.mergeSql` and `config.decrypt` are for Druid, and other names for the driver.
        let druid_name = strip_prefix_ignore_case(name, "druid")
            .or(strip_prefix_ignore_case(name, "config").and(Some(name)));
        let Some(name) = druid_name.filter(|_| !parent.in_hikari_section()) else {
            self.for_driver
                .extend((!value.is_empty()).then(|| Property {
                    name: name.into(),
                    value: value.into(),
                    setting: parent.clone(),
                }));
            return;
        };
        let name = valid_key_part(name).trim_start_matches('.');
        let levels: Vec<_> = name.split('.').take(10).map(relaxed).collect();
        let misspelling = || DRUID_NAMES.misspelling(&levels.concat());
        let binding = DRUID_NAMES.get(&levels).or_else(misspelling);
        let binding = binding.unwrap_or(Binding::Unknown);
        let from = &parent.entry;
        let key = match parent.binding {
            Binding::ConnectionProperties => &format!("{}[{name}]", from.key),
            _ => &from.key,
        };
        let mut entry = Entry::new(key, Value::Literal(value.into()), &from.origin, from.line);
        entry.layer = from.layer;
        self.settings.push(Setting {
            is_named: parent.is_named,
            ..Setting::new(entry, name, binding, Precedence::ConnectionProperty)
        });
    }
}

/// Returns `useSSL` for the key `connect-properties.useSSL`.
fn property_name(setting: &Setting) -> String {
    let start = setting.name.to_ascii_lowercase().find("properties");
    let rest = &setting.name[start.unwrap_or_default()..];
    let (_, name) = rest.split_once(['.', '_']).unwrap_or_default();
    match setting.entry.is_variable() {
        true => name.replace('_', "").to_ascii_lowercase(),
        false => name.into(),
    }
}
