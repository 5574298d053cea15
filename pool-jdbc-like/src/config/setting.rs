//! An entry that belongs to a data source, and its precedence over others.

use std::rc::Rc;

use super::entry::Entry;
use super::field::Field;
use super::names::Binding;
use super::placeholders::Placeholders;
use super::text::{clean_value, relaxed_eq};

#[derive(Clone)]
pub struct Setting {
    pub entry: Rc<Entry>,
    pub binding: Binding,
    /// The key without its prefix and index, as written.
    pub name: String,
    /// The index of a list's item, such as 1 for `init_sql[1]`.
    pub index: Option<usize>,
    /// The key has a source's name in it, so it overrides the keys that all sources share.
    pub is_named: bool,
    pub precedence: Precedence,
    /// The key is under `pool`, where an unknown name is an error.
    pub in_pool: bool,
    pub section: Option<Section>,
}

/// The `druid` or `hikari` level of a key. Only that Java pool reads the keys under it.
#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Druid,
    Hikari,
}

/// Within one layer, a later variant overrides an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    /// The key lacks the prefix that the source's URL has.
    OutsidePrefix,
    General,
    /// The key is in a section, such as `spring.datasource.druid`.
    PoolSection,
    ConnectionProperty,
}

impl Setting {
    pub fn new(entry: Entry, name: &str, binding: Binding, precedence: Precedence) -> Self {
        Self {
            entry: Rc::new(entry),
            binding,
            name: name.into(),
            index: None,
            is_named: false,
            precedence,
            in_pool: false,
            section: None,
        }
    }

    pub fn field(&self) -> Option<&'static Field> {
        self.binding.field()
    }

    pub fn sets(&self, name: &str) -> bool {
        self.field().is_some_and(|field| field.name == name)
    }

    pub fn sets_login(&self) -> bool {
        self.sets("username") || self.sets("password")
    }

    pub fn in_hikari_section(&self) -> bool {
        self.section == Some(Section::Hikari)
    }

    /// Whether the key is under `druid`, `hikari` or `spring.datasource`, and not under `pool`.
    pub fn is_java_key(&self) -> bool {
        !self.in_pool && (self.section.is_some() || self.entry.is_spring_datasource())
    }

    /// Whether the name is spelt as in the model, such as `max_wait` and not `maxWait`.
    pub fn has_our_name(&self) -> bool {
        self.field()
            .is_some_and(|field| self.name.eq_ignore_ascii_case(&field.name))
    }
}

/// Keeps the settings that no other overrides. An empty value overrides only lower layers.
pub fn highest_precedence(mut group: Vec<&Setting>) -> Vec<&Setting> {
    use Precedence::{General, PoolSection};
    let order = |it: &Setting| {
        let has_value = !it.entry.is_blank();
        (it.is_named, it.entry.layer, has_value, it.precedence)
    };
    // Spring merges all layers key by key, and only then does the pool prefer its own section. So
    // `spring.datasource.druid.url` in any file beats `spring.datasource.url` in any other.
    let in_section = group.iter().filter(|it| it.precedence == PoolSection);
    if let Some(&best) = in_section.max_by_key(|it| order(it))
        && best.entry.is_spring_datasource()
        && !best.entry.is_blank()
    {
        let is_fallback = |it: &Setting| {
            it.precedence == General && it.entry.is_spring_datasource() && !it.in_pool
        };
        group.retain(|it| !is_fallback(it) || it.is_named != best.is_named);
    }
    let top = group.iter().map(|it| order(it)).max();
    group.retain(|it| Some(order(it)) == top);
    group
}

/// Returns the class that a relaxed key such as `type` names, or an empty string.
pub fn java_class(settings: &[Setting], key: &str, placeholders: &Placeholders<'_>) -> String {
    let group = settings.iter().filter(|it| relaxed_eq(&it.name, key));
    let last = group.max_by_key(|it| (it.is_named, it.entry.layer, it.precedence));
    let text = last.and_then(|it| placeholders.text(&it.entry).ok());
    clean_value(&text.unwrap_or_default()).into()
}
