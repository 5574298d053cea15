//! The names that a file may use, and what each means.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::{Value as Json, json};

use super::entry::normal;
use super::{druid, hikari};
use crate::DataSourceConfig;

#[derive(Clone, Copy)]
pub enum Meaning {
    /// It sets a field of the model, or one that `build` knows. With a rule, as Java does.
    Sets(&'static Field, Option<druid::Rule>),
    /// `;`-separated pairs, for Druid or for the driver.
    ConnectionProperties,
    /// One such pair, as a key of its own.
    ConnectionProperty,
    /// We lack it, and can do without. The text says what happens instead.
    Lacking(&'static str),
    /// Another pool's name for this setting of ours.
    Foreign(&'static str),
    /// Java needs it, or Spring.
    Irrelevant,
    /// It is close to this name.
    Misspelt(&'static str),
    Unknown,
}

pub struct Field {
    pub name: String,
    pub in_pool: bool,
    pub kind: Kind,
    /// It may be `none`.
    pub is_optional: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Flag,
    Number,
    Time,
    /// To be taken to the letter, even its quotes.
    Password,
    /// SQL, in which a `#` may mean something.
    Text,
    /// A URL or a name.
    Word,
    Choice(&'static [&'static str]),
    Statements,
    Names,
    /// Only that it is set matters.
    Presence,
}

impl Kind {
    pub fn is_list(self) -> bool {
        matches!(self, Self::Statements | Self::Names)
    }
}

const ISOLATION: [&str; 4] = [
    "read_uncommitted",
    "read_committed",
    "repeatable_read",
    "serializable",
];
const SESSION_RESET: [&str; 3] = ["when_dirty", "always", "never"];

/// Our own names come from the model, so a new setting needs no line here.
static FIELDS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    let Ok(Json::Object(mut outer)) = serde_json::to_value(DataSourceConfig::new("")) else {
        unreachable!("the model is a struct");
    };
    let Some(Json::Object(pool)) = outer.remove("pool") else {
        unreachable!("the model has a pool");
    };
    let levels = [(false, outer), (true, pool)].into_iter();
    let of_the_model = levels.flat_map(|(in_pool, defaults)| {
        let field = move |(name, default)| Field::probe(name, in_pool, &default);
        defaults.into_iter().map(field)
    });
    let others = druid::FIELDS.iter().map(|&(name, kind)| Field {
        name: name.into(),
        in_pool: false,
        kind,
        is_optional: true,
    });
    of_the_model.chain(others).collect()
});

impl Field {
    fn probe(name: String, in_pool: bool, default: &Json) -> Self {
        let takes = |value: Json| {
            let level = json!({ &name: value });
            let model = if in_pool {
                json!({ "pool": level })
            } else {
                level
            };
            serde_json::from_value::<DataSourceConfig>(model).is_ok()
        };
        let kind = match (&*name, default) {
            ("url" | "name" | "schema" | "username", _) => Kind::Word,
            ("password", _) => Kind::Password,
            ("isolation", _) => Kind::Choice(&ISOLATION),
            ("session_reset", _) => Kind::Choice(&SESSION_RESET),
            (_, Json::Bool(_)) => Kind::Flag,
            (_, Json::Array(_)) => Kind::Statements,
            _ if takes(json!(1)) => Kind::Number,
            _ if takes(json!("any text")) => Kind::Text,
            _ => Kind::Time,
        };
        let is_optional = takes(Json::Null);
        Self {
            name,
            in_pool,
            kind,
            is_optional,
        }
    }
}

/// By normal form: a name as its owner spells it, and its meaning.
type Names = BTreeMap<String, (&'static str, Meaning)>;

/// Ours and Druid's.
static NAMES: LazyLock<Names> = LazyLock::new(|| {
    let ours = FIELDS
        .iter()
        .filter(|field| !field.name.starts_with(druid::HIDDEN));
    let ours = ours.map(|field| (&*field.name, Meaning::Sets(field, None)));
    let foreign = druid::FOREIGN
        .iter()
        .map(|&(names, ours)| (names, Meaning::Foreign(ours)));
    let others = [
        (druid::IRRELEVANT, Meaning::Irrelevant),
        (
            "connectionProperties connectProperties",
            Meaning::ConnectionProperties,
        ),
    ];
    let others = ours.chain(foreign).chain(others);
    names(others, druid::SETTINGS, druid::LACKING)
});

static HIKARI_NAMES: LazyLock<Names> = LazyLock::new(|| {
    let others = [
        (hikari::IRRELEVANT, Meaning::Irrelevant),
        ("dataSourceProperties", Meaning::ConnectionProperties),
    ];
    names(others.into_iter(), hikari::SETTINGS, hikari::LACKING)
});

/// A name in a pool's tables replaces the same name among the others.
fn names(
    others: impl Iterator<Item = (&'static str, Meaning)>,
    settings: &[(&'static str, &str, druid::Rule)],
    lacking: &[(&'static str, &'static str)],
) -> Names {
    let field = |name| {
        FIELDS
            .iter()
            .find(|field| field.name == name)
            .expect("it is a field")
    };
    let settings = settings
        .iter()
        .map(|&(names, name, rule)| (names, Meaning::Sets(field(name), Some(rule))));
    let lacking = lacking
        .iter()
        .map(|&(names, instead)| (names, Meaning::Lacking(instead)));
    let rows = others.chain(settings).chain(lacking);
    let names = rows.flat_map(|(names, meaning)| {
        let names = names.split_ascii_whitespace();
        names.map(move |name| (normal(name), (name, meaning)))
    });
    names.collect()
}

/// The meaning of a key without its prefix, given as normal forms.
pub fn look_up(words: &[String]) -> Option<Meaning> {
    look_up_in(&NAMES, words)
}

pub fn look_up_hikari(words: &[String]) -> Option<Meaning> {
    look_up_in(&HIKARI_NAMES, words)
}

fn look_up_in(names: &Names, words: &[String]) -> Option<Meaning> {
    let name = words.concat();
    if let Some((_, meaning)) = names.get(&name) {
        return Some(*meaning);
    }
    // A family has any number of keys under it.
    let family = (1..words.len().min(8)).rev().find_map(|length| {
        let start = words[..length].concat();
        match names.get(&format!("{start}*")).or(names.get(&start))? {
            (_, Meaning::ConnectionProperties) => Some(Meaning::ConnectionProperty),
            (name, meaning) => name.ends_with('*').then_some(*meaning),
        }
    })?;
    Some(match family {
        Meaning::Lacking(_) | Meaning::Irrelevant => {
            closest_in(names, &name).map_or(family, Meaning::Misspelt)
        }
        _ => family,
    })
}

/// Whether it is the key of a family, such as `filter`, with nothing under it.
pub fn is_family(words: &[String]) -> bool {
    NAMES.contains_key(&format!("{}*", words.concat()))
}

/// The setting that an unknown name is most likely a slip for.
pub fn closest(name: &str) -> Option<&'static str> {
    closest_in(&NAMES, name)
}

pub fn closest_hikari(name: &str) -> Option<&'static str> {
    closest_in(&HIKARI_NAMES, name)
}

fn closest_in(names: &Names, name: &str) -> Option<&'static str> {
    let allowed = match name.len() {
        0..5 => return None,
        5..9 => 1,
        9..16 => 2,
        _ => 3,
    };
    let letters = |name: &str| name.bytes().fold(0_u64, |set, byte| set | 1 << (byte % 64));
    let own_letters = letters(name);
    let settings = names.iter().filter(|(known, (spelling, meaning))| {
        // The cheap tests first, since a file may have many keys of other software.
        known.len().abs_diff(name.len()) <= allowed
            && matches!(meaning, Meaning::Sets(..) | Meaning::ConnectionProperties)
            && !spelling.ends_with('*')
            && (letters(known) ^ own_letters).count_ones() as usize <= 2 * allowed
    });
    let scored =
        settings.map(|(known, (spelling, _))| (strsim::osa_distance(name, known), *spelling));
    scored
        .min()
        .filter(|(distance, _)| *distance <= allowed)
        .map(|(_, spelling)| spelling)
}
