//! Splits a key into its prefix, an optional source name and a setting's name.
//!
//! In `spring.datasource.druid.orders.max-active`, `druid` is a section and `orders` a source.

use std::collections::HashMap;

use super::entry::{Entry, Value};
use super::names::{Binding, DRUID_NAMES, HIKARI_NAMES, NameTable};
use super::placeholders::Placeholders;
use super::prefix::{self, MAX_KEY_BYTES, Prefix, may_be_database};
use super::setting::Precedence::{General, OutsidePrefix, PoolSection};
use super::setting::{Precedence, Section, Setting};
use super::text::{relaxed, relaxed_eq, valid_key_part};
use super::{druid, hikari};

/// These may stand before or after a source's name, and are not part of any name.
const GROUPING_LEVELS: [&str; 7] = [
    "druid",
    "hikari",
    "pool",
    "dynamic",
    "datasource",
    "datasources",
    "jdbc",
];
/// A deeper key is taken for another program's.
const MAX_LEVELS: usize = 16;

/// A key that is read from left to right. `levels` are relaxed, and `position` is the next one.
pub struct Key<'a> {
    entry: &'a Entry,
    written_levels: Vec<&'a str>,
    levels: Vec<String>,
    position: usize,
    precedence: Precedence,
    /// The key has no prefix, so it may belong to other software.
    is_unprefixed: bool,
    in_pool: bool,
}

impl<'a> Key<'a> {
    pub fn new(entry: &'a Entry, prefix: &Prefix) -> Option<Self> {
        let prefix_levels = prefix.levels_in(entry);
        let is_unprefixed = !entry.is_variable() && prefix_levels.unwrap_or(0) == 0;
        let (precedence, max_levels) = match (prefix_levels, prefix) {
            (Some(_), _) | (None, Prefix::Empty) => (General, MAX_LEVELS),
            (None, _) => (OutsidePrefix, 2),
        };
        if entry.key.len() > MAX_KEY_BYTES || entry.levels().nth(max_levels).is_some() {
            return None;
        }
        let written_levels: Vec<_> = entry.levels().collect();
        let mut key = Self {
            entry,
            levels: written_levels.iter().map(|level| relaxed(level)).collect(),
            written_levels,
            position: prefix_levels.unwrap_or(0),
            precedence,
            is_unprefixed,
            in_pool: false,
        };
        key.skip_grouping_levels();
        Some(key)
    }

    fn unread(&self) -> &[String] {
        &self.levels[self.position..]
    }

    fn section(&self) -> Option<Section> {
        let mut levels = self.levels[..self.position].iter().rev();
        levels.find_map(|level| match &**level {
            "druid" => Some(Section::Druid),
            "hikari" => Some(Section::Hikari),
            _ => None,
        })
    }

    fn look_up(&self, levels: &[String]) -> Option<Binding> {
        match self.section() {
            Some(Section::Hikari) => HIKARI_NAMES.get(levels),
            _ => DRUID_NAMES.get(levels),
        }
    }

    fn skip_grouping_levels(&mut self) {
        while let [first, _, ..] = self.unread()
            && GROUPING_LEVELS.contains(&&**first)
            && self.look_up(self.unread()).is_none()
            && (!self.is_unprefixed || first == "pool" || first == "hikari" || self.position > 0)
        {
            let (is_section, is_pool) = (first == "druid" || first == "hikari", first == "pool");
            if is_section && self.precedence != OutsidePrefix {
                self.precedence = PoolSection;
            }
            self.in_pool |= is_pool;
            self.position += 1;
        }
    }

    /// Returns the source that the key declares, as `orders.url` and `druid.orders.max-active` do.
    pub fn source_name(&self, prefix: &Prefix, placeholders: &Placeholders<'_>) -> Option<String> {
        let unread = self.unread();
        if unread.len() < 2
            || self.precedence == OutsidePrefix
            || self.is_unprefixed && matches!(prefix, Prefix::Empty)
        {
            return None;
        }
        let is_url = prefix::is_url(&unread[unread.len() - 1]);
        // Druid has keys under `log` and `stat`, but a database may well be called that.
        if self.look_up(unread).is_some() && !(is_url && ["log", "stat"].contains(&&*unread[0])) {
            return None;
        }
        if self.section() == Some(Section::Hikari) && !unread.concat().ends_with("jdbcurl") {
            return None;
        }
        let is_database =
            || !self.is_unprefixed || may_be_database(self.entry, placeholders, false);
        let length = if is_url && is_database() {
            let is_name = |level: &String| !GROUPING_LEVELS.contains(&&**level);
            let last_name = unread[..unread.len() - 1].iter().rposition(is_name);
            last_name.unwrap_or(0) + 1
        } else {
            let field = DRUID_NAMES.get(&unread[1..])?.field()?;
            let is_druid_key = self.section() == Some(Section::Druid) && !self.entry.is_variable();
            let is_misspelt = || DRUID_NAMES.misspelling(&unread.concat()).is_some();
            (field.in_pool && is_druid_key && !is_misspelt()).then_some(1)?
        };
        let name = self.written_name(self.position + length);
        match self.entry.is_variable() {
            true => Some(valid_key_part(&name).to_lowercase()),
            false => Some(valid_key_part(&name).into()),
        }
    }

    /// Reads past a known source's name, and returns that source's index.
    pub fn take_source(&mut self, by_name: &HashMap<String, usize>) -> Option<usize> {
        if by_name.is_empty() || self.precedence == OutsidePrefix {
            return None;
        }
        let unread = self.unread();
        let named = |length| Some((length, *by_name.get(&unread[..length].concat())?));
        let (length, source) = (1..unread.len().min(8)).rev().find_map(named)?;
        self.position += length;
        self.is_unprefixed = false;
        self.skip_grouping_levels();
        Some(source)
    }

    pub fn setting(&self, is_named: bool) -> Option<Setting> {
        let index = self.unread().last()?.parse().ok();
        let index = index.filter(|_| self.unread().len() > 1);
        let end = self.levels.len() - usize::from(index.is_some());
        let levels = &self.levels[self.position..end];
        let name = self.written_name(end);
        // A parent without keys sets nothing, such as `druid:` with all its keys commented out.
        let is_parent = DRUID_NAMES.is_wildcard(levels)
            || matches!(levels, [level] if GROUPING_LEVELS.contains(&&**level));
        if is_parent && (self.entry.is_blank() || matches!(self.entry.value, Value::Null)) {
            return None;
        }
        let binding = match self.precedence {
            OutsidePrefix => self.binding_outside_prefix(levels, &name)?,
            _ if self.section() == Some(Section::Hikari) => self.hikari_binding(levels),
            _ => self.binding(levels)?,
        };
        Some(Setting {
            index,
            is_named,
            in_pool: self.in_pool,
            section: self.section(),
            ..Setting::new(self.entry.clone(), &name, binding, self.precedence)
        })
    }

    /// Returns `None` if the key is another program's.
    fn binding(&self, levels: &[String]) -> Option<Binding> {
        let may_be_other_software = self.is_unprefixed && !self.in_pool;
        // `log.level` is not Druid's `druid.log.*`.
        let is_logging = may_be_other_software && ["log", "log4j"].contains(&&*levels[0]);
        match DRUID_NAMES.get(levels) {
            Some(Binding::Unsupported(_)) if is_logging => None,
            Some(binding) => Some(binding),
            // `java_pool` binds it later, if the source turns out to be HikariCP's.
            None if HIKARI_NAMES.get(levels).is_some() => Some(Binding::Unknown),
            None if may_be_other_software && levels.len() > 1 => None,
            None if levels.len() > 1 && is_similar(&levels[0], "druid") => {
                Some(Binding::Misspelt("druid"))
            }
            None => {
                let misspelling = DRUID_NAMES.misspelling(&levels.concat());
                misspelling.or((!may_be_other_software).then_some(Binding::Unknown))
            }
        }
    }

    fn hikari_binding(&self, levels: &[String]) -> Binding {
        let name = levels.concat();
        let alias = hikari::DYNAMIC_ALIASES.iter().find(|it| it.0 == name);
        let binding = match alias.filter(|_| self.entry.is_dynamic_datasource()) {
            Some(&(_, own)) => HIKARI_NAMES.get(&[own.into()]),
            None => HIKARI_NAMES.get(levels),
        };
        let binding = binding.or_else(|| HIKARI_NAMES.misspelling(&name));
        binding.unwrap_or(Binding::Unsupported("HikariCP has no such setting"))
    }

    /// Outside the prefix only a distinctive name counts: `maxActive` does, and `name` does not.
    fn binding_outside_prefix(&self, levels: &[String], name: &str) -> Option<Binding> {
        let is_generic = |name: &str| {
            (druid::GENERIC_NAMES.split_ascii_whitespace()).any(|it| relaxed_eq(name, it))
        };
        let is_top_level = self.position == 0 && levels.len() == 1;
        let has_wall_filter =
            matches!(&self.entry.value, Value::Text(text) if relaxed(text).contains("wall"));
        self.binding(levels).filter(|binding| match binding {
            Binding::Field(field, _) if name == field.name && name.contains('_') => true,
            Binding::Field(field, _) if field.name == "~filters" => has_wall_filter,
            Binding::Field(..) => is_top_level && !is_generic(name),
            Binding::Misspelt(known) => is_top_level && !is_generic(known),
            _ => false,
        })
    }

    /// Joins the unread levels before `end`, as the user wrote them.
    fn written_name(&self, end: usize) -> String {
        let separator = if self.entry.is_variable() { "_" } else { "." };
        self.written_levels[self.position..end].join(separator)
    }
}

/// Finds a setting that needs a warning because its prefix is wrong, as in `spring.druid.url` or
/// `spring.second-datasource.url`.
pub fn misplaced_setting(entry: &Entry) -> Option<Setting> {
    let is_section_name = |level: &str| {
        is_similar(level, "druid")
            || is_similar(level, "hikari")
            || is_similar(level, "pool") && !relaxed_eq(level, "pool")
            || is_similar(level, "datasource") && entry.is_under(&["spring"])
    };
    if entry.key.len() > MAX_KEY_BYTES {
        return None;
    }
    let name = entry.levels().last()?;
    let is_another_source = prefix::is_url(name) && relaxed(&entry.key).contains("datasource");
    if !is_another_source && !entry.levels().take(2).any(is_section_name) {
        return None;
    }
    let sets_field = |table: &NameTable| table.get(&[relaxed(name)])?.field();
    sets_field(&DRUID_NAMES).or_else(|| sets_field(&HIKARI_NAMES))?;
    let binding = Binding::Unsupported("it is not under `pool`, `druid` or `spring.datasource`");
    Some(Setting::new(entry.clone(), name, binding, OutsidePrefix))
}

fn is_similar(level: &str, known: &str) -> bool {
    let starts_alike = level.bytes().next().map(|first| first | 0x20) == known.bytes().next();
    starts_alike
        && level.len().abs_diff(known.len()) <= 1
        && strsim::osa_distance(&relaxed(level), known) <= 1
}
