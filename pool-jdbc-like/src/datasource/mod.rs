//! One API over every database, blocking and async.
//!
//! Each driver is a [`Backend`]. A `session` adds what they all share: the statement cache, the
//! filters and the nesting of transactions. That is written once, as async code. A blocking backend
//! does its waiting inside the first poll, so the blocking API polls the same code once.

mod backend;
mod cache;
mod connection;
mod factory;
mod nesting;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub(crate) mod refusals;
mod session;
mod source;
mod stream;
mod transaction;
#[cfg(any(feature = "mysql", feature = "sqlite"))]
pub(crate) mod uuids;

use std::pin::pin;
use std::task::{Context, Poll, Waker};

pub(crate) use backend::{Backend, Endings, Found, Guard, Sets, Status, TransactionState};
pub(crate) use cache::Cached;
pub use cache::StatementCacheStats;
pub use connection::{AsyncConnection, AsyncNative, Connection, Native, Statement};
pub use source::{AsyncDataSource, DataSource};
pub use stream::{AsyncRows, Rows};
pub use transaction::{AsyncTransaction, Transaction, TransactionOptions};

#[inline(always)]
fn poll_once<F: Future>(work: F) -> Poll<F::Output> {
    pin!(work).poll(&mut Context::from_waker(Waker::noop()))
}

/// Runs shared code on a blocking backend.
#[inline(always)]
fn now<F: Future>(work: F) -> F::Output {
    match poll_once(work) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("a blocking backend finishes in one poll"),
    }
}

/// Stands for a value of any type where no driver is compiled in.
#[cfg(not(any(feature = "sqlite", feature = "_server")))]
fn absent<T>() -> T {
    unreachable!("a data source cannot be opened without a driver")
}

/// Declares an enum with a variant for each database that is compiled in.
macro_rules! by_database {
    ($(#[$meta:meta])* $visibility:vis enum $name:ident $(<$life:lifetime>)? {
        $sqlite:ty, $postgres:ty, $mysql:ty $(,)?
    }) => {
        $(#[$meta])*
        $visibility enum $name $(<$life>)? {
            /// SQLite.
            #[cfg(feature = "sqlite")]
            Sqlite($sqlite),
            /// PostgreSQL.
            #[cfg(feature = "postgres")]
            Postgres($postgres),
            /// MySQL or MariaDB.
            #[cfg(feature = "mysql")]
            Mysql($mysql),
            #[doc(hidden)]
            #[cfg(not(any(feature = "sqlite", feature = "_server")))]
            Absent($(&$life)? std::convert::Infallible),
        }
    };
}

/// Evaluates the same expression for any variant of such an enum. With `as`, it wraps the result in
/// the same variant of another.
macro_rules! dispatch {
    ($value:expr, $from:ident($inner:pat) $(as $to:ident)? => $body:expr) => {
        match $value {
            #[cfg(feature = "sqlite")]
            $from::Sqlite($inner) => dispatch!(@wrap $($to::Sqlite)?, $body),
            #[cfg(feature = "postgres")]
            $from::Postgres($inner) => dispatch!(@wrap $($to::Postgres)?, $body),
            #[cfg(feature = "mysql")]
            $from::Mysql($inner) => dispatch!(@wrap $($to::Mysql)?, $body),
            #[cfg(not(any(feature = "sqlite", feature = "_server")))]
            $from::Absent(_) => $crate::datasource::absent(),
        }
    };
    (@wrap, $body:expr) => { $body };
    (@wrap $variant:path, $body:expr) => { $variant($body) };
}

/// Gets a future's output, in either flavour: `finish!(work)` or `finish!(work, async)`.
macro_rules! finish {
    ($work:expr) => {
        $crate::datasource::now($work)
    };
    ($work:expr, async) => {
        $work.await
    };
}

use {by_database, dispatch, finish};
