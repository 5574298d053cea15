//! Taking a key apart.
//!
//! A key is a root, then perhaps a source's name, then a setting. Words such as `druid` and `pool`
//! may stand before and after the name.

use std::borrow::Cow;
use std::collections::HashMap;

use super::entry::{Entry, Value, is_spelt, normal, plain_start};
use super::home::{self, Home, MAX_KEY, may_be_database};
use super::placeholders::Placeholders;
use super::setting::{Rank, Section, Setting};
use super::vocabulary::{self, Meaning};
use super::{druid, hikari};

const WRAPPERS: [&str; 7] = [
    "druid",
    "hikari",
    "pool",
    "dynamic",
    "datasource",
    "datasources",
    "jdbc",
];
/// No key of ours has more.
const MAX_LEVELS: usize = 16;

/// A key, and how far it has been read.
pub struct Key<'a> {
    entry: &'a Entry,
    segments: Vec<&'a str>,
    words: Vec<String>,
    at: usize,
    rank: Rank,
    /// It has no root, so it may well belong to other software.
    is_bare: bool,
    in_pool: bool,
}

impl<'a> Key<'a> {
    pub fn new(entry: &'a Entry, home: &Home) -> Option<Self> {
        let root = home.root(entry);
        let is_bare = !entry.is_variable() && root.unwrap_or(0) == 0;
        let is_stray = root.is_none() && !matches!(home, Home::Bare);
        let most_levels = if is_stray { 2 } else { MAX_LEVELS };
        if entry.key.len() > MAX_KEY || entry.segments().nth(most_levels).is_some() {
            return None;
        }
        let segments: Vec<_> = entry.segments().collect();
        let mut key = Self {
            entry,
            words: segments.iter().map(|segment| normal(segment)).collect(),
            segments,
            at: root.unwrap_or(0),
            rank: if is_stray { Rank::Stray } else { Rank::Plain },
            is_bare,
            in_pool: false,
        };
        key.skip_wrappers();
        Some(key)
    }

    fn rest(&self) -> &[String] {
        &self.words[self.at..]
    }

    fn section(&self) -> Option<Section> {
        let mut levels = self.words[..self.at].iter().rev();
        levels.find_map(|level| match &**level {
            "druid" => Some(Section::Druid),
            "hikari" => Some(Section::Hikari),
            _ => None,
        })
    }

    fn look_up(&self, words: &[String]) -> Option<Meaning> {
        match self.section() {
            Some(Section::Hikari) => vocabulary::look_up_hikari(words),
            _ => vocabulary::look_up(words),
        }
    }

    fn skip_wrappers(&mut self) {
        while let [first, _, ..] = self.rest()
            && WRAPPERS.contains(&&**first)
            && self.look_up(self.rest()).is_none()
            && (!self.is_bare || first == "pool" || first == "hikari" || self.at > 0)
        {
            let (is_section, is_pool) = (first == "druid" || first == "hikari", first == "pool");
            if is_section && self.rank != Rank::Stray {
                self.rank = Rank::Starter;
            }
            self.in_pool |= is_pool;
            self.at += 1;
        }
    }

    /// The source that this key shows to exist: by a URL or, under `druid`, by any setting.
    pub fn source_name(&self, home: &Home, placeholders: &Placeholders<'_>) -> Option<String> {
        let rest = self.rest();
        if rest.len() < 2 || self.rank == Rank::Stray || self.is_bare && matches!(home, Home::Bare)
        {
            return None;
        }
        let is_url = home::is_url(&rest[rest.len() - 1]);
        // Druid has keys under `log` and `stat`, but a database may well be called that.
        if self.look_up(rest).is_some() && !(is_url && ["log", "stat"].contains(&&*rest[0])) {
            return None;
        }
        if self.section() == Some(Section::Hikari) && !rest.concat().ends_with("jdbcurl") {
            return None;
        }
        let is_database = || !self.is_bare || may_be_database(self.entry, placeholders, false);
        let length = if is_url && is_database() {
            let is_name = |word: &String| !WRAPPERS.contains(&&**word);
            rest[..rest.len() - 1]
                .iter()
                .rposition(is_name)
                .unwrap_or(0)
                + 1
        } else {
            let is_setting = matches!(vocabulary::look_up(&rest[1..]), Some(Meaning::Sets(field, _)) if field.in_pool);
            let is_slip = vocabulary::closest(&rest.concat()).is_some();
            (self.section() == Some(Section::Druid)
                && is_setting
                && !is_slip
                && !self.entry.is_variable())
            .then_some(1)?
        };
        let name = self.spell(self.at + length);
        let name = plain_start(&name);
        Some(if self.entry.is_variable() {
            name.to_lowercase()
        } else {
            name.into()
        })
    }

    pub fn take_name(&mut self, by_name: &HashMap<String, usize>) -> Option<usize> {
        if by_name.is_empty() || self.rank == Rank::Stray {
            return None;
        }
        let rest = self.rest();
        let named = |length| Some((length, *by_name.get(&rest[..length].concat())?));
        let (length, source) = (1..rest.len().min(8)).rev().find_map(named)?;
        self.at += length;
        self.is_bare = false;
        self.skip_wrappers();
        Some(source)
    }

    pub fn setting(&self, is_named: bool) -> Option<Setting<'a>> {
        let index = self.rest().last()?.parse().ok();
        let index = index.filter(|_| self.rest().len() > 1);
        let end = self.words.len() - usize::from(index.is_some());
        let words = &self.words[self.at..end];
        let name = self.spell(end);
        // Such as `druid:` with all its keys commented out.
        let is_level =
            vocabulary::is_family(words) || matches!(words, [word] if WRAPPERS.contains(&&**word));
        if is_level && (self.entry.is_blank() || matches!(self.entry.value, Value::Null)) {
            return None;
        }
        let meaning = match self.rank {
            Rank::Stray => self.stray_meaning(words, &name)?,
            _ if self.section() == Some(Section::Hikari) => self.hikari_meaning(words),
            _ => self.meaning(words)?,
        };
        Some(Setting {
            index,
            is_named,
            in_pool: self.in_pool,
            section: self.section(),
            ..Setting::new(Cow::Borrowed(self.entry), &name, meaning, self.rank)
        })
    }

    /// `None` if the key is another program's.
    fn meaning(&self, words: &[String]) -> Option<Meaning> {
        let is_exposed = self.is_bare && !self.in_pool;
        match vocabulary::look_up(words) {
            // `log.level` is not Druid's `druid.log.*`.
            Some(Meaning::Lacking(_)) if is_exposed && ["log", "log4j"].contains(&&*words[0]) => {
                None
            }
            Some(meaning) => Some(meaning),
            // It gets its meaning if the source turns out to be HikariCP's.
            None if vocabulary::look_up_hikari(words).is_some() => Some(Meaning::Unknown),
            None if is_exposed && words.len() > 1 => None,
            None if words.len() > 1 && is_near(&words[0], "druid") => {
                Some(Meaning::Misspelt("druid"))
            }
            None => {
                let slip = vocabulary::closest(&words.concat()).map(Meaning::Misspelt);
                slip.or((!is_exposed).then_some(Meaning::Unknown))
            }
        }
    }

    fn hikari_meaning(&self, words: &[String]) -> Meaning {
        let name = words.concat();
        let mut aliases = hikari::DYNAMIC_ALIASES.iter();
        let meaning = match aliases.find(|(alias, _)| *alias == name && self.entry.is_dynamic()) {
            Some(&(_, own)) => self.look_up(&[own.into()]),
            None => self.look_up(words),
        };
        let slip = || vocabulary::closest_hikari(&name).map(Meaning::Misspelt);
        (meaning.or_else(slip)).unwrap_or(Meaning::Lacking("HikariCP has no such setting"))
    }

    /// Beside a source with a prefix, a bare key counts only if it could hardly be anyone else's.
    fn stray_meaning(&self, words: &[String], name: &str) -> Option<Meaning> {
        let is_common =
            |name: &str| (druid::COMMON.split_ascii_whitespace()).any(|it| is_spelt(name, it));
        let is_plain = self.at == 0 && words.len() == 1;
        let names_wall =
            matches!(&self.entry.value, Value::Text(text) if normal(text).contains("wall"));
        self.meaning(words).filter(|meaning| match meaning {
            Meaning::Sets(field, _) if name == field.name && name.contains('_') => true,
            Meaning::Sets(field, _) if field.name == "~filters" => names_wall,
            Meaning::Sets(..) => is_plain && !is_common(name),
            Meaning::Misspelt(known) => is_plain && !is_common(known),
            _ => false,
        })
    }

    /// What has not been read yet, up to this segment, as it is written.
    fn spell(&self, end: usize) -> String {
        let separator = if self.entry.is_variable() { "_" } else { "." };
        self.segments[self.at..end].join(separator)
    }
}

/// A setting under a level that is misspelt or wrongly indented, such as `spring.druid`, or
/// the URL of a source that Java code binds by hand, such as `spring.second-datasource`.
pub fn astray(entry: &Entry) -> Option<Setting<'_>> {
    let is_root = |level: &str| {
        is_near(level, "druid")
            || is_near(level, "hikari")
            || is_near(level, "pool") && !is_spelt(level, "pool")
            || is_near(level, "datasource") && entry.is_under(&["spring"])
    };
    let name = entry
        .segments()
        .last()
        .filter(|_| entry.key.len() <= MAX_KEY)?;
    let is_another_source = home::is_url(name) && normal(&entry.key).contains("datasource");
    if !is_another_source && !entry.segments().take(2).any(is_root) {
        return None;
    }
    let words = [normal(name)];
    let meanings = [
        vocabulary::look_up(&words),
        vocabulary::look_up_hikari(&words),
    ];
    let is_setting = (meanings.iter()).any(|it| matches!(it, Some(Meaning::Sets(..))));
    let meaning = Meaning::Lacking("it is not under `pool`, `druid` or `spring.datasource`");
    is_setting.then(|| Setting::new(Cow::Borrowed(entry), name, meaning, Rank::Stray))
}

fn is_near(word: &str, known: &str) -> bool {
    let starts_alike = word.bytes().next().map(|first| first | 0x20) == known.bytes().next();
    starts_alike
        && word.len().abs_diff(known.len()) <= 1
        && strsim::osa_distance(&normal(word), known) <= 1
}
