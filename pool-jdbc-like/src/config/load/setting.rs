//! An entry that is meant for a data source.

use std::borrow::Cow;

use super::entry::Entry;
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
}

/// Within one document, a higher rank wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// A bare key in a file whose source has a prefix.
    Stray,
    Plain,
    /// `spring.datasource.druid`, for which `spring.datasource` is the fallback.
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
        }
    }

    pub fn sets(&self, name: &str) -> bool {
        matches!(self.meaning, Meaning::Sets(field, _) if field.name == name)
    }

    /// It is spelt as the model spells it, such as `max_wait` and not `maxWait`.
    pub fn has_our_name(&self) -> bool {
        matches!(self.meaning, Meaning::Sets(field, _) if self.name.eq_ignore_ascii_case(&field.name))
    }
}

/// Those that no other overrides. An empty value overrides only what is in an earlier document.
pub fn winners<'a>(group: &[&'a Setting<'a>]) -> Vec<&'a Setting<'a>> {
    let standing = |it: &Setting<'_>| (it.is_named, it.entry.layer, !it.entry.is_blank(), it.rank);
    let top = group.iter().map(|it| standing(it)).max();
    group
        .iter()
        .copied()
        .filter(|it| Some(standing(it)) == top)
        .collect()
}
