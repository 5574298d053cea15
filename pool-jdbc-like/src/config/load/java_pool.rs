//! Which of Java's pools a source was written for, and so which of its keys count.
//!
//! In Java the class path has a say. Here the file has to show it.

use std::collections::HashSet;

use super::entry::normal;
use super::placeholders::Placeholders;
use super::report::Report;
use super::setting::{Rank, Section, Setting, java_class};
use super::vocabulary::{self, Meaning};

/// What stands before the driver's properties in HikariCP's own file.
const PROPERTY_PREFIX: &str = "dataSource.";
const OWN_NAMES: [&str; 3] = ["maximumpoolsize", "minimumidle", "datasourceclassname"];

pub fn is_hikari(settings: &[&Setting<'_>], placeholders: &Placeholders<'_>) -> bool {
    let given = settings.iter().copied();
    let given = given.filter(|it| !it.entry.is_blank() && !it.sets("ignore_unsupported"));

    // The other pool would have no URL.
    let urls = given.clone().filter(|it| it.sets("url"));
    let has_own_url = urls.clone().any(|it| it.is_named);
    let mut sections = urls
        .filter(|it| it.is_named == has_own_url)
        .map(|it| it.section);
    if let Some(Some(first)) = sections.next()
        && sections.all(|section| section == Some(first))
    {
        return first == Section::Hikari;
    }

    let class = java_class(settings, "type", placeholders);
    if class.ends_with("DataSource") {
        return class.ends_with("HikariDataSource");
    }

    // A source's own keys say more than shared ones. Druid's starter runs before Spring's default.
    let by_section = given.filter_map(|it| Some((it.is_named, it.section? == Section::Druid)));
    let by_name = signs_of_hikari(settings).map(|it| (it.is_named, false));
    let strongest = by_section.chain(by_name).max();
    strongest.is_some_and(|(_, is_druid)| !is_druid)
}

/// The keys under neither `hikari` nor `druid` whose names only HikariCP would want.
fn signs_of_hikari<'s, 'a>(settings: &'s [&Setting<'a>]) -> impl Iterator<Item = &'s Setting<'a>> {
    let javas = settings.iter().copied();
    let javas = javas.filter(|it| !it.in_pool && it.rank != Rank::Stray);
    let druids = javas.clone().filter(|it| {
        matches!(it.meaning, Meaning::Sets(field, _) if field.in_pool && field.name != "name")
            && hikari_meaning(it).is_none()
    });
    let druids_layers: HashSet<_> = druids.map(|it| it.entry.layer).collect();
    let plain = javas.filter(|it| it.section.is_none());
    plain.filter(move |it| match &*it.name {
        // Druid takes this name too, but then with its own beside it.
        "jdbcUrl" | "jdbc-url" => !druids_layers.contains(&it.entry.layer),
        name => OWN_NAMES.contains(&&*normal(name)),
    })
}

/// The keys that this pool would read, with the meaning that they have to it.
pub fn keys_of<'a>(
    is_hikari: bool,
    settings: &[&Setting<'a>],
    report: &mut Report<'_>,
) -> Vec<Setting<'a>> {
    let (other, reason) = match is_hikari {
        true => (Section::Druid, "the source's pool is HikariCP"),
        false => (Section::Hikari, "the source's pool is not HikariCP"),
    };
    let has_section = settings.iter().any(|it| it.is_hikaris());
    let is_own_file = signs_of_hikari(settings).any(|it| !it.entry.key.contains('.'));

    let mut keys = Vec::new();
    for &setting in settings {
        // Spring gives HikariCP only its section. Without one, a program binds the keys itself.
        let is_springs = has_section && setting.entry.is_springs() && !setting.is_named;
        let is_ours = setting.in_pool || setting.has_our_name() && !setting.entry.may_be_javas();
        match setting.section {
            Some(section) if section == other && !setting.sets("ignore_unsupported") => {
                if !setting.entry.is_blank() {
                    report.no_effect(setting, format_args!("{reason}; `type` chooses the pool"));
                }
            }
            None if is_hikari && !is_springs && !is_ours && setting.rank != Rank::Stray => {
                keys.push(as_hikaris(setting, is_own_file).unwrap_or_else(|| setting.clone()));
            }
            _ => keys.push(setting.clone()),
        }
    }
    keys
}

fn as_hikaris<'a>(setting: &Setting<'a>, is_own_file: bool) -> Option<Setting<'a>> {
    let is_login = setting.sets("url") || setting.sets("username") || setting.sets("password");
    let (name, meaning) = match setting.entry.key.strip_prefix(PROPERTY_PREFIX) {
        Some(_) if is_own_file && is_login => return None,
        Some(name) if is_own_file => (
            format!("dataSourceProperties.{name}"),
            Meaning::ConnectionProperty,
        ),
        _ => (setting.name.clone(), hikari_meaning(setting)?),
    };
    Some(Setting {
        name,
        meaning,
        section: Some(Section::Hikari),
        rank: Rank::Starter,
        ..setting.clone()
    })
}

fn hikari_meaning(setting: &Setting<'_>) -> Option<Meaning> {
    let words: Vec<_> = setting.name.split(['.', '_']).map(normal).collect();
    vocabulary::look_up_hikari(&words)
}
