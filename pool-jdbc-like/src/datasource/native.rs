//! The driver's connection under a data source's.

use std::any::Any;

#[cfg(feature = "mysql")]
use crate::drivers::mysql::{AsyncMysqlConnection, MysqlConnection};
#[cfg(feature = "postgres")]
use crate::drivers::postgres::{AsyncPostgresConnection, PostgresConnection};
#[cfg(feature = "sqlite")]
use crate::drivers::sqlite::{AsyncSqliteConnection, SqliteConnection};

/// The factory's own connection, from [`Connection::native`](crate::Connection::native).
#[derive(Debug)]
#[non_exhaustive]
pub enum Native<'c> {
    /// SQLite.
    #[cfg(feature = "sqlite")]
    Sqlite(&'c mut SqliteConnection),
    /// PostgreSQL.
    #[cfg(feature = "postgres")]
    Postgres(&'c mut PostgresConnection),
    /// MySQL or MariaDB.
    #[cfg(feature = "mysql")]
    Mysql(&'c mut MysqlConnection),
    /// A back end of your own, inside a [`Blocking`](crate::Blocking). Downcast it.
    Other(&'c mut dyn Any),
}

impl<'c> Native<'c> {
    pub(super) fn of(backend: &'c mut dyn Any) -> Self {
        match backend {
            #[cfg(feature = "sqlite")]
            it if it.is::<SqliteConnection>() => Self::Sqlite(cast(it)),
            #[cfg(feature = "postgres")]
            it if it.is::<PostgresConnection>() => Self::Postgres(cast(it)),
            #[cfg(feature = "mysql")]
            it if it.is::<MysqlConnection>() => Self::Mysql(cast(it)),
            it => Self::Other(it),
        }
    }
}

/// The factory's own connection, from [`AsyncConnection::native`](crate::AsyncConnection::native).
#[derive(Debug)]
#[non_exhaustive]
pub enum AsyncNative<'c> {
    /// SQLite.
    #[cfg(feature = "sqlite")]
    Sqlite(&'c mut AsyncSqliteConnection),
    /// PostgreSQL.
    #[cfg(feature = "postgres")]
    Postgres(&'c mut AsyncPostgresConnection),
    /// MySQL or MariaDB.
    #[cfg(feature = "mysql")]
    Mysql(&'c mut AsyncMysqlConnection),
    /// A back end of your own. Downcast it.
    Other(&'c mut dyn Any),
}

impl<'c> AsyncNative<'c> {
    pub(super) fn of(backend: &'c mut dyn Any) -> Self {
        match backend {
            #[cfg(feature = "sqlite")]
            it if it.is::<AsyncSqliteConnection>() => Self::Sqlite(cast(it)),
            #[cfg(feature = "postgres")]
            it if it.is::<AsyncPostgresConnection>() => Self::Postgres(cast(it)),
            #[cfg(feature = "mysql")]
            it if it.is::<AsyncMysqlConnection>() => Self::Mysql(cast(it)),
            it => Self::Other(it),
        }
    }
}

fn cast<T: Any>(backend: &mut dyn Any) -> &mut T {
    backend.downcast_mut().expect("the type has been checked")
}
