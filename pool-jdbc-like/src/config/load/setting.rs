//! An entry that is meant for a data source.

use std::borrow::Cow;

use super::convert::bare;
use super::entry::{Entry, is_spelt};
use super::placeholders::Placeholders;
use super::vocabulary::Meaning;

#[derive(Clone)]
pub struct Setting<'a> {
    pub entry: Cow<'a, Entry>,
    pub meaning: Meaning,
    /// The key without its prefix and index, as written.
    pub name: String,
    /// Its place in a list.
    pub index: Option<usize>,
    pub is_named: bool,
    pub rank: Rank,
    /// It is under `pool`, where nothing belongs to other software.
    pub in_pool: bool,
    pub section: Option<Section>,
}

/// The level of a key that only one of Java's pools reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Druid,
    Hikari,
}

/// Within one document, a higher rank wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// A bare key in a file whose source has a prefix.
    Stray,
    Plain,
    /// `spring.datasource.druid` or `.hikari`, for which `spring.datasource` is the fallback.
    Starter,
    ConnectionProperty,
}

impl<'a> Setting<'a> {
    pub fn new(entry: Cow<'a, Entry>, name: &str, meaning: Meaning, rank: Rank) -> Self {
        Self {
            entry,
            meaning,
            name: name.into(),
            index: None,
            is_named: false,
            rank,
            in_pool: false,
            section: None,
        }
    }

    pub fn sets(&self, name: &str) -> bool {
        matches!(self.meaning, Meaning::Sets(field, _) if field.name == name)
    }

    pub fn is_hikaris(&self) -> bool {
        self.section == Some(Section::Hikari)
    }

    /// Its place shows that it was written for a Java program.
    pub fn is_javas(&self) -> bool {
        !self.in_pool && (self.section.is_some() || self.entry.is_springs())
    }

    /// It is spelt as the model spells it, such as `max_wait` and not `maxWait`.
    pub fn has_our_name(&self) -> bool {
        matches!(self.meaning, Meaning::Sets(field, _) if self.name.eq_ignore_ascii_case(&field.name))
    }
}

/// Those that no other overrides. An empty value overrides only what is in an earlier document.
pub fn winners<'a>(group: &[&'a Setting<'a>]) -> Vec<&'a Setting<'a>> {
    let standing = |it: &Setting<'_>| (it.is_named, it.entry.layer, !it.entry.is_blank(), it.rank);
    let mut group = group.to_vec();
    // Spring merges all layers key by key, and only then does the pool prefer its own section. So
    // `spring.datasource.druid.url` in any file beats `spring.datasource.url` in any other.
    let in_section = group.iter().filter(|it| it.rank == Rank::Starter);
    if let Some(&best) = in_section.max_by_key(|it| standing(it))
        && best.entry.is_springs()
        && !best.entry.is_blank()
    {
        let is_fallback =
            |it: &Setting<'_>| it.rank == Rank::Plain && it.entry.is_springs() && !it.in_pool;
        group.retain(|it| !is_fallback(it) || it.is_named != best.is_named);
    }
    let top = group.iter().map(|it| standing(it)).max();
    group.retain(|it| Some(standing(it)) == top);
    group
}

/// The class that a key such as `type` names, given in normal form. It is empty if there is none.
pub fn java_class(settings: &[&Setting<'_>], key: &str, placeholders: &Placeholders<'_>) -> String {
    let group = settings.iter().filter(|it| is_spelt(&it.name, key));
    let last = group.max_by_key(|it| (it.is_named, it.entry.layer, it.rank));
    let text = last.and_then(|it| placeholders.text(&it.entry).ok());
    bare(&text.unwrap_or_default()).into()
}
