//! From the settings to the factory of the URL's driver.

#[cfg(feature = "sqlite")]
use super::sqlite_url::SqliteUrl;
use super::{ConfigError, DataSourceConfig};
#[cfg(feature = "sqlite")]
use crate::SqliteFactory;
#[cfg(feature = "_server")]
use crate::server::{Flavour, ServerFactory};
use crate::settings::Settings;

/// The databases whose drivers are compiled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Database {
    /// SQLite.
    #[cfg(feature = "sqlite")]
    Sqlite,
    /// PostgreSQL.
    #[cfg(feature = "postgres")]
    Postgres,
    /// MySQL or MariaDB.
    #[cfg(feature = "mysql")]
    Mysql,
}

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

impl DataSourceConfig {
    /// Checks the settings as opening a source does, without connecting, and returns them with what
    /// the URL's parameters say filled in.
    ///
    /// # Errors
    ///
    /// If the URL or a setting is not valid, or the URL's driver is not compiled in.
    pub fn effective(&self) -> Result<Self, ConfigError> {
        let mut effective = self.clone();
        match self.database()? {
            #[cfg(feature = "sqlite")]
            Database::Sqlite => {
                let url = self.sqlite_url()?;
                (effective.busy_timeout, effective.wal) = (url.busy_timeout, url.wal);
            }
            #[cfg(feature = "postgres")]
            Database::Postgres => {
                effective.read_from(
                    self.server_factory::<crate::PostgresConnection>()?
                        .settings(),
                );
            }
            #[cfg(feature = "mysql")]
            Database::Mysql => {
                effective.read_from(self.server_factory::<crate::MysqlConnection>()?.settings());
            }
        }
        Ok(effective)
    }

    /// Checks the settings, and says which driver the URL needs.
    pub(crate) fn database(&self) -> Result<Database, ConfigError> {
        self.pool.check().map_err(ConfigError::new)?;
        self.settings().check().map_err(ConfigError::new)?;
        if self.sql_stats_max_size == 0 {
            return Err(ConfigError::new("sql_stats_max_size must not be zero"));
        }
        let scheme = self.url.split().map_or("", |(scheme, _)| scheme);
        let missing = |feature| {
            format!("a {scheme}: URL needs the cargo feature `{feature}` of pool-jdbc-like")
        };
        #[allow(unreachable_patterns)]
        Err(ConfigError::new(match scheme {
            #[cfg(feature = "sqlite")]
            "sqlite" => return Ok(Database::Sqlite),
            #[cfg(feature = "postgres")]
            "postgres" | "postgresql" => return Ok(Database::Postgres),
            #[cfg(feature = "mysql")]
            "mysql" | "mariadb" => return Ok(Database::Mysql),
            "sqlite" => missing("sqlite"),
            "postgres" | "postgresql" => missing("postgres"),
            "mysql" | "mariadb" => missing("mysql"),
            _ if self.url.expose().trim().is_empty() => "url is not set".into(),
            "p6spy" | "log4jdbc" => {
                format!("{scheme} wraps a Java driver: remove `{scheme}:` from the URL")
            }
            _ if OTHER_DATABASES.contains(&scheme) => {
                format!("there is no driver for {scheme}: the URL must start with {SCHEMES}")
            }
            _ => format!("invalid connection URL: it must start with {SCHEMES}"),
        }))
    }

    #[cfg(feature = "_server")]
    pub(crate) fn server_factory<C: Flavour>(&self) -> Result<ServerFactory<C>, ConfigError> {
        let factory = ServerFactory::with_settings(self.url.expose().trim(), self.settings());
        let factory = factory.map_err(ConfigError::new)?;
        // Again, because they win over the URL's parameters.
        let factory = factory.set(|settings| self.write_to(settings));
        factory.settings().check().map_err(ConfigError::new)?;
        Ok(factory)
    }

    #[cfg(feature = "sqlite")]
    pub(crate) fn sqlite_factory(&self) -> Result<SqliteFactory, ConfigError> {
        let url = self.sqlite_url()?;
        let factory = SqliteFactory::new(url.path)
            .busy_timeout(url.busy_timeout)
            .wal(url.wal)
            .session_reset(self.session_reset);
        // Last, so that the set-up itself may write.
        let read_only = self.read_only.then(|| "PRAGMA query_only = ON".to_owned());
        let statements = url.pragmas.iter().chain(&self.init_sql).chain(&read_only);
        Ok(statements.fold(factory, SqliteFactory::init_sql))
    }

    #[cfg(feature = "sqlite")]
    fn sqlite_url(&self) -> Result<SqliteUrl, ConfigError> {
        if self.schema.as_ref().is_some_and(|name| name != "main") {
            return Err(ConfigError::new("schema cannot be chosen on SQLite"));
        }
        let default = Self::blank();
        let rest = self.url.split().map_or("", |(_, rest)| rest);
        let mut url = SqliteUrl::parse(rest, default.busy_timeout)
            .map_err(|reason| ConfigError::new(format!("invalid connection URL: {reason}")))?;
        if self.busy_timeout != default.busy_timeout || self.stated.contains("busy_timeout") {
            url.busy_timeout = self.busy_timeout;
        }
        url.wal &= self.wal;
        // The JDBC driver leaves them off, and with them on `INSERT OR REPLACE` on a parent would
        // delete its children. This comes first, so that the URL can turn them on.
        if self.url.expose().trim().starts_with("jdbc:") {
            url.pragmas.insert(0, "PRAGMA foreign_keys = OFF".into());
        }
        Ok(url)
    }

    fn settings(&self) -> Settings {
        let mut settings = Settings {
            portable: true,
            ..Settings::default()
        };
        self.write_to(&mut settings);
        settings
    }
}
