//! Decides whether a source was written for HikariCP, and so which of its keys count.
//!
//! Java decides by the class path. The loader has only the keys to go by.

use std::collections::HashSet;

use super::names::{Binding, HIKARI_NAMES};
use super::placeholders::Placeholders;
use super::report::Report;
use super::setting::{Precedence, Section, Setting, java_class};
use super::text::relaxed;

/// In `hikari.properties`, the driver's properties start with this.
const PROPERTY_PREFIX: &str = "dataSource.";
const HIKARI_ONLY_NAMES: [&str; 3] = ["maximumpoolsize", "minimumidle", "datasourceclassname"];

pub fn is_hikari(settings: &[Setting], placeholders: &Placeholders<'_>) -> bool {
    let is_given = |it: &&Setting| !it.entry.is_blank() && !it.sets("ignore_unsupported");
    let given = settings.iter().filter(is_given);

    // If all URLs are in one pool's section, that pool is meant, as the other would have no URL.
    let urls = given.clone().filter(|it| it.sets("url"));
    let has_own_url = urls.clone().any(|it| it.is_named);
    let urls = urls.filter(|it| it.is_named == has_own_url);
    let mut sections = urls.map(|it| it.section);
    if let Some(Some(first)) = sections.next()
        && sections.all(|section| section == Some(first))
    {
        return first == Section::Hikari;
    }

    let class = java_class(settings, "type", placeholders);
    if class.ends_with("DataSource") {
        return class.ends_with("HikariDataSource");
    }

    // A source's own keys outweigh shared ones. In a tie Druid wins, as its starter does in Spring.
    let by_section = given.filter_map(|it| Some((it.is_named, it.section? == Section::Druid)));
    let by_name = hikari_only_settings(settings).map(|it| (it.is_named, false));
    let strongest = by_section.chain(by_name).max();
    strongest.is_some_and(|(_, is_druid)| !is_druid)
}

/// Returns the keys outside both sections that point to HikariCP, such as `maximumPoolSize`.
fn hikari_only_settings(settings: &[Setting]) -> impl Iterator<Item = &Setting> {
    let is_candidate = |it: &&Setting| !it.in_pool && it.precedence != Precedence::OutsidePrefix;
    let candidates = settings.iter().filter(is_candidate);
    let druid_only = candidates.clone().filter(|it| {
        let is_pool_setting = it.field().is_some_and(|it| it.in_pool && it.name != "name");
        is_pool_setting && hikari_binding(it).is_none()
    });
    let druid_layers: HashSet<_> = druid_only.map(|it| it.entry.layer).collect();
    let plain = candidates.filter(|it| it.section.is_none());
    plain.filter(move |it| match &*it.name {
        // Druid accepts this name too, so it counts only in a layer without Druid's pool settings.
        "jdbcUrl" | "jdbc-url" => !druid_layers.contains(&it.entry.layer),
        name => HIKARI_ONLY_NAMES.contains(&&*relaxed(name)),
    })
}

/// Drops the other pool's section, and binds keys outside a section to HikariCP where it reads
/// them.
pub fn settings_for_pool(
    is_hikari: bool,
    settings: &[Setting],
    report: &mut Report,
) -> Vec<Setting> {
    let (other, reason) = match is_hikari {
        true => (Section::Druid, "the source's pool is HikariCP"),
        false => (Section::Hikari, "the source's pool is not HikariCP"),
    };
    let has_section = settings.iter().any(|it| it.in_hikari_section());
    let is_hikari_file = hikari_only_settings(settings).any(|it| !it.entry.key.contains('.'));

    let mut for_pool = Vec::new();
    for setting in settings {
        // Spring gives HikariCP only its section. Without one, a program binds the keys itself.
        let is_bound_by_spring =
            has_section && setting.entry.is_spring_datasource() && !setting.is_named;
        let is_ours = setting.in_pool || setting.has_our_name() && !setting.entry.may_be_java_key();
        let is_outside = setting.precedence == Precedence::OutsidePrefix;
        match setting.section {
            Some(section) if section == other && !setting.sets("ignore_unsupported") => {
                if !setting.entry.is_blank() {
                    report.no_effect(setting, format_args!("{reason}; `type` chooses the pool"));
                }
            }
            None if is_hikari && !is_bound_by_spring && !is_ours && !is_outside => {
                let bound = bind_to_hikari(setting, is_hikari_file);
                for_pool.push(bound.unwrap_or_else(|| setting.clone()));
            }
            _ => for_pool.push(setting.clone()),
        }
    }
    for_pool
}

fn bind_to_hikari(setting: &Setting, is_hikari_file: bool) -> Option<Setting> {
    let is_url_or_login = setting.sets("url") || setting.sets_login();
    let (name, binding) = match setting.entry.key.strip_prefix(PROPERTY_PREFIX) {
        Some(_) if is_hikari_file && is_url_or_login => return None,
        Some(name) if is_hikari_file => {
            let name = format!("dataSourceProperties.{name}");
            (name, Binding::ConnectionProperty)
        }
        _ => (setting.name.clone(), hikari_binding(setting)?),
    };
    Some(Setting {
        name,
        binding,
        section: Some(Section::Hikari),
        precedence: Precedence::PoolSection,
        ..setting.clone()
    })
}

fn hikari_binding(setting: &Setting) -> Option<Binding> {
    let levels: Vec<_> = setting.name.split(['.', '_']).map(relaxed).collect();
    HIKARI_NAMES.get(&levels)
}
