//! Running a data source's statements, for any driver.
//!
//! A connection that implements [`Backend`] and [`Session`](crate::session::Session) can be given to
//! [`DataSource::with_backend`](crate::DataSource::with_backend). The data source adds the pool, the
//! statement cache, the filters and statistics, and nested transactions. The example
//! `custom_backend` is a complete one.

mod blocking;
mod contract;
pub(crate) mod error;
pub(crate) mod lru;
pub(crate) mod refusals;
pub(crate) mod row;
mod statement;
mod stream;
mod transaction;
pub(crate) mod uuids;
pub(crate) mod value;

pub use contract::Backend;
pub(crate) use error::{Error, Result};
pub use row::Columns;
pub(crate) use row::{Column, Row};
pub(crate) use statement::HitCounter;
pub use statement::{CachedStatement, ParamSets, QueryResult};
pub use stream::RowStream;
pub use transaction::{GuardKind, TransactionEnds, TransactionState, TransactionStatus};
pub(crate) use value::{Date, FromValue, Params, Time, ToValue, Value, Values, bind};

pub(crate) use crate::sql::ErrorKind;
