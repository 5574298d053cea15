//! The fields that a key can set, and how the value of each is read.
//!
//! The fields come from the serde model of [`DataSourceConfig`], so a new setting usually needs no
//! line here. If it does, `every_field_of_the_model_can_be_loaded` fails and says which.

use std::sync::LazyLock;

use serde_json::{Value as Json, json};

use crate::datasource::DataSourceConfig;
use pool_net::MASK;

pub struct Field {
    pub name: String,
    pub in_pool: bool,
    pub kind: Kind,
    /// The value `none` turns the setting off.
    pub is_optional: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Boolean,
    Integer,
    Duration,
    /// The text is kept exactly, with its quotes and spaces.
    Password,
    /// A trailing `#` comment is kept, because it may be part of the SQL.
    Sql,
    /// A URL or a name.
    Text,
    Enum(&'static [&'static str]),
    SqlList,
    NameList,
    /// The value is not read: it only matters that the key is set.
    Presence,
}

impl Kind {
    pub fn is_list(self) -> bool {
        matches!(self, Self::SqlList | Self::NameList)
    }
}

const ISOLATION: [&str; 4] = [
    "read_uncommitted",
    "read_committed",
    "repeatable_read",
    "serializable",
];

pub static FIELDS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    let defaults = json!(DataSourceConfig::new(""));
    let mut fields = Vec::new();
    for (in_pool, level) in [(false, &defaults), (true, &defaults["pool"])] {
        let names = level.as_object().expect("the model is a struct").keys();
        let names = names.filter(|name| *name != "pool");
        fields.extend(names.map(|name| Field::from_model(name, in_pool)));
    }
    fields.extend(EXTRA_FIELDS.iter().map(|&(name, kind)| Field {
        name: name.into(),
        in_pool: false,
        kind,
        is_optional: true,
    }));
    fields
});

impl Field {
    pub fn named(name: &str) -> &'static Self {
        let field = FIELDS.iter().find(|field| field.name == name);
        field.unwrap_or_else(|| panic!("`{name}` is in neither the model nor EXTRA_FIELDS"))
    }

    /// Finds the kind by trying which values serde accepts. Enums and SQL are listed by name.
    fn from_model(name: &str, in_pool: bool) -> Self {
        let accepts = |value| round_trip(name, in_pool, value).is_ok();
        let kind = match name {
            "isolation" => Kind::Enum(&ISOLATION),
            "session_reset" => Kind::Enum(&["when_dirty", "always", "never"]),
            "validation_query" => Kind::Sql,
            "url" => Kind::Text,
            _ if accepts(json!(true)) => Kind::Boolean,
            _ if accepts(json!([])) => Kind::SqlList,
            _ if accepts(json!(1)) => Kind::Integer,
            _ => match round_trip(name, in_pool, json!("any text")) {
                Ok(written) if written == MASK => Kind::Password,
                Ok(_) => Kind::Text,
                Err(_) => Kind::Duration,
            },
        };
        Self {
            name: name.into(),
            in_pool,
            kind,
            is_optional: accepts(Json::Null),
        }
    }
}

/// Reads the value into the model and writes it out again.
pub fn round_trip(name: &str, in_pool: bool, value: Json) -> serde_json::Result<Json> {
    let model = match in_pool {
        true => json!({ "pool": { name: value } }),
        false => json!({ name: value }),
    };
    let model = json!(serde_json::from_value::<DataSourceConfig>(model)?);
    let level = if in_pool { &model["pool"] } else { &model };
    Ok(level[name].clone())
}

/// Marks a field that only a Java pool's name can set, such as `~wall`.
pub const JAVA_ONLY: char = '~';

/// A file can set these, but the model lacks them. The loader acts on them itself.
pub const EXTRA_FIELDS: &[(&str, Kind)] = &[
    ("ignore_unsupported", Kind::NameList),
    ("~enabled", Kind::Boolean),
    ("~primary", Kind::Text),
    ("~filters", Kind::NameList),
    ("~wall", Kind::Boolean),
    ("~wall_rule", Kind::Presence),
    ("~encoding", Kind::Boolean),
    ("~decrypt", Kind::Boolean),
    ("~public_key", Kind::Presence),
    ("~remote_config", Kind::Presence),
    ("~callback", Kind::Presence),
    ("~cache_statements", Kind::Boolean),
    ("~merge_sql", Kind::Boolean),
    ("~auto_commit", Kind::Boolean),
    ("~log_slow_sql", Kind::Boolean),
    ("~throws_on_init", Kind::Boolean),
    ("~fail_timeout", Kind::Duration),
    ("~catalog", Kind::Text),
    ("~socket_timeout", Kind::Duration),
    ("~open_statements", Kind::Integer),
];

/// How a Java pool reads a number that has no unit.
#[derive(Clone, Copy, PartialEq)]
pub enum JavaRule {
    /// The value is read as it is under our own name.
    Alias,
    Millis(ZeroOrLess),
    Seconds(ZeroOrLess),
    Count(ZeroOrLess),
}

/// What zero and negative numbers mean.
#[derive(Clone, Copy, PartialEq)]
pub enum ZeroOrLess {
    /// Zero is zero, and less is a mistake.
    ZeroIsZero,
    NoLimit,
    /// Zero is an endless time, and less keeps the default.
    ZeroIsNever,
    UseDefault,
    /// Java would turn the feature off. This pool cannot, so the default holds with a warning.
    Unsupported,
}
