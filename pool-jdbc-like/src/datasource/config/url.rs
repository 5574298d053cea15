//! A connection URL: which database it names, and how it is shown without its secrets.

use std::fmt;

use pool_net::MASK;
use serde::{Deserialize, Serialize, Serializer};

use super::ConfigError;
use crate::drivers;
use crate::session::Settings;
use crate::sql::Database;

const SCHEMES: &str = "sqlite:, postgres://, postgresql://, mysql:// or mariadb://";
/// Only these are named in errors: what stands before a stray colon may be half a password.
const OTHER_DATABASES: [&str; 12] = [
    "clickhouse",
    "db2",
    "derby",
    "dm",
    "h2",
    "hsqldb",
    "jtds",
    "kingbase8",
    "mongodb",
    "oracle",
    "redis",
    "sqlserver",
];

/// A connection URL. `Debug` and serde write its password as `***`, and only the scheme of a URL
/// that is not valid, since any part of that may be a password.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct ConnectionUrl(String);

impl ConnectionUrl {
    /// The URL itself, with its password.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// The scheme, without any `jdbc:`, and what follows its colon.
    fn split(&self) -> Option<(&str, &str)> {
        let url = self.0.trim();
        url.strip_prefix("jdbc:").unwrap_or(url).split_once(':')
    }

    pub(super) fn database(&self) -> Result<Database, ConfigError> {
        let scheme = self.split().map_or("", |(scheme, _)| scheme);
        Err(ConfigError::new(match scheme {
            "sqlite" => return Ok(Database::Sqlite),
            "postgres" | "postgresql" => return Ok(Database::Postgres),
            "mysql" | "mariadb" => return Ok(Database::Mysql),
            _ if self.0.trim().is_empty() => "url is not set".into(),
            "p6spy" | "log4jdbc" => {
                format!("{scheme} wraps a Java driver: remove `{scheme}:` from the URL")
            }
            _ if OTHER_DATABASES.contains(&scheme) => {
                format!("there is no driver for {scheme}: the URL must start with {SCHEMES}")
            }
            _ => format!("invalid connection URL: it must start with {SCHEMES}"),
        }))
    }

    pub(super) fn missing_feature(&self, database: Database) -> ConfigError {
        let scheme = self.split().map_or("", |(scheme, _)| scheme);
        let feature = match database {
            Database::Sqlite => "sqlite",
            Database::Postgres => "postgres",
            Database::Mysql => "mysql",
        };
        let message =
            format!("a {scheme}: URL needs the cargo feature `{feature}` of pool-jdbc-like");
        ConfigError::new(message)
    }

    /// Applies its parameters, and says whether it is valid. It reads none of the files that the URL
    /// names, because printing must not touch the disk.
    pub(super) fn apply_to(&self, settings: &mut Settings) -> bool {
        let url = self.0.trim();
        match self.database() {
            #[cfg(feature = "sqlite")]
            Ok(Database::Sqlite) => drivers::sqlite::Target::parse(url, settings).is_ok(),
            #[cfg(feature = "postgres")]
            Ok(Database::Postgres) => drivers::postgres::Target::check(url, settings).is_ok(),
            #[cfg(feature = "mysql")]
            Ok(Database::Mysql) => drivers::mysql::Target::check(url, settings).is_ok(),
            _ => false,
        }
    }

    /// Some parameters need a transaction pooler and some exclude it, so both are tried.
    fn is_valid(&self) -> bool {
        [false, true].into_iter().any(|transaction_pooler| {
            self.apply_to(&mut Settings {
                for_data_source: true,
                transaction_pooler,
                ..Settings::default()
            })
        })
    }

    fn masked(&self) -> String {
        if self.is_valid() {
            return mask_valid_url(&self.0);
        }
        match self.split() {
            Some((scheme, rest)) if rest.starts_with("//") => format!("{scheme}://{MASK}"),
            _ => MASK.into(),
        }
    }
}

fn mask_valid_url(url: &str) -> String {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let login = address.split_once("://").and_then(|(scheme, rest)| {
        let (login, place) = rest.rsplit_once('@')?;
        Some((scheme, login.split_once(':')?.0, place))
    });
    let mut masked = match login {
        Some((scheme, user, place)) => format!("{scheme}://{user}:{MASK}@{place}"),
        None => address.into(),
    };
    if sets_password(&masked.replace(&format!(":{MASK}@"), "")) {
        return MASK.into();
    }
    for (at, pair) in query.split('&').filter(|pair| !pair.is_empty()).enumerate() {
        masked.push(if at == 0 { '?' } else { '&' });
        let decoded = percent_encoding::percent_decode_str(pair).decode_utf8_lossy();
        let name = decoded
            .split('=')
            .next()
            .unwrap_or_default()
            .to_ascii_lowercase();
        let sets_variables = name.ends_with("options") || name.ends_with("variables");
        // A key may have been pasted where its path belongs.
        let is_secret = sets_password(&decoded)
            || decoded.contains("-----BEGIN")
            || sets_variables && may_hold_secret(&decoded);
        match pair.split_once('=') {
            Some((name, _)) if is_secret => masked += &format!("{name}={MASK}"),
            _ => masked += pair,
        }
    }
    masked
}

/// Whether a `password=` or a `password:` stands anywhere in it, as when two lines have run together.
pub fn sets_password(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let mut rests = text.split("password").skip(1);
    rests.any(|rest| rest.trim_start().starts_with(['=', ':']))
}

fn may_hold_secret(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let words = ["password", "passwd", "secret", "token", "identified"];
    words.iter().any(|word| text.contains(word))
}

/// Init SQL, less any statement that may set a password or an encryption key.
pub fn masked_sql(statements: &[String]) -> Vec<&str> {
    let sets_key = |sql: &str| {
        let words = sql.split(|c: char| !c.is_ascii_alphabetic());
        (words.map(str::to_ascii_lowercase)).any(|word| word.ends_with("key"))
    };
    let masked = statements
        .iter()
        .map(|sql| match may_hold_secret(sql) || sets_key(sql) {
            true => MASK,
            false => sql,
        });
    masked.collect()
}

pub fn serialize_sql<S: Serializer>(statements: &[String], to: S) -> Result<S::Ok, S::Error> {
    masked_sql(statements).serialize(to)
}

impl<T: Into<String>> From<T> for ConnectionUrl {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for ConnectionUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.masked().fmt(f)
    }
}

impl Serialize for ConnectionUrl {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.masked().serialize(to)
    }
}
