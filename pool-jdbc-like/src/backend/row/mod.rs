//! Rows and their columns.
//!
//! A row keeps its values as its driver received them, and decodes one only when it is asked for.
//! Each submodule has one such format.

#[cfg(feature = "mysql")]
pub mod mysql;
#[cfg(feature = "postgres")]
pub mod postgres;
#[cfg(feature = "sqlite")]
pub mod sqlite;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use pool_core::BoxError;

use super::{Error, ErrorKind, FromValue, Result, ToValue, Value};

/// Up to this many columns, looking through the names beats hashing one.
const FEW_COLUMNS: usize = 16;

/// What a result says about one of its columns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    name: Box<str>,
    type_name: Box<str>,
}

impl Column {
    /// Its name or alias.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The database's name for its type, such as `int8`. On SQLite that is the declared type, and
    /// is empty for an expression.
    pub fn type_name(&self) -> &str {
        &self.type_name
    }

    /// A column for a [`Backend`](crate::backend::Backend) to report.
    pub fn new(name: &str, type_name: &str) -> Self {
        Self {
            name: name.into(),
            type_name: type_name.into(),
        }
    }
}

/// The columns that all rows of a result share. Collect it from [`Column`]s.
#[derive(Debug, Default)]
pub struct Columns {
    pub(crate) list: Box<[Column]>,
    /// Its timestamps are in the session's time zone, which is not UTC.
    #[cfg(feature = "mysql")]
    pub(crate) is_local: bool,
    by_name: OnceLock<HashMap<Box<str>, usize>>,
}

impl Columns {
    fn position(&self, name: &str) -> Option<usize> {
        let names = || self.list.iter().map(Column::name);
        let exact = if self.list.len() <= FEW_COLUMNS {
            names().position(|candidate| candidate == name)
        } else {
            let index = || {
                names()
                    .map(Box::from)
                    .zip(0..self.list.len())
                    .rev()
                    .collect()
            };
            self.by_name.get_or_init(index).get(name).copied()
        };
        exact.or_else(|| names().position(|candidate| candidate.eq_ignore_ascii_case(name)))
    }
}

impl FromIterator<Column> for Columns {
    fn from_iter<I: IntoIterator<Item = Column>>(columns: I) -> Self {
        Self {
            list: columns.into_iter().collect(),
            ..Self::default()
        }
    }
}

/// Picks a column: a position from 0, or a name. A name finds the first column that has it, or
/// failing that the first that has it in another case.
pub trait ColumnIndex: fmt::Debug {
    /// The column's position in this row.
    fn position(&self, row: &Row) -> Option<usize>;
}

impl ColumnIndex for usize {
    #[inline]
    fn position(&self, row: &Row) -> Option<usize> {
        (*self < row.columns().len()).then_some(*self)
    }
}

impl ColumnIndex for &str {
    #[inline]
    fn position(&self, row: &Row) -> Option<usize> {
        row.shared_columns().position(self)
    }
}

/// One row of a result. It does not borrow the connection.
///
/// ```
/// # let db = pool_jdbc_like::DataSource::open("sqlite::memory:")?;
/// let row = db.get_connection()?.query_one("SELECT 7 AS id, 'pen' AS name", ())?;
/// assert_eq!(row.get::<i64>(0)?, 7);
/// assert_eq!(row.get::<&str>("name")?, "pen");
///
/// let borrowed: (u32, &str) = (&row).try_into()?;
/// assert_eq!(borrowed, (7, "pen"));
/// let owned: (u32, String) = row.try_into()?;
/// assert_eq!(owned, (7, "pen".to_owned()));
/// # Ok::<(), pool_jdbc_like::Error>(())
/// ```
#[derive(Clone)]
pub struct Row(pub(crate) Cells);

#[derive(Clone)]
pub(crate) enum Cells {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlite::PageRow),
    #[cfg(feature = "postgres")]
    Postgres(postgres::PostgresRow),
    #[cfg(feature = "mysql")]
    Mysql(Arc<Columns>, mysql_async::Row),
    Decoded(Arc<Columns>, Box<[Value<'static>]>),
}

impl Row {
    /// A row for a [`Backend`](crate::backend::Backend) to return.
    ///
    /// # Panics
    ///
    /// Unless there is one value for each column.
    pub fn new(columns: Arc<Columns>, values: Vec<Value<'static>>) -> Self {
        assert_eq!(
            values.len(),
            columns.list.len(),
            "one value for each column"
        );
        Self(Cells::Decoded(columns, values.into()))
    }

    /// Reads a column as a `T`. Use an `Option` for one that may be NULL, and [`Value`] for one
    /// whose type is not known.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Conversion`] if the value does not fit a `T` exactly, and [`ErrorKind::Misuse`]
    /// if there is no such column.
    #[inline]
    pub fn get<'a, T: FromValue<'a>>(&'a self, column: impl ColumnIndex) -> Result<T> {
        let Some(at) = column.position(self) else {
            return Err(self.no_column(&column));
        };
        match self.value(at) {
            Ok(value) => T::from_value(value),
            Err(reason) => Err(reason),
        }
        .map_err(|reason| self.unreadable(at, std::any::type_name::<T>(), reason))
    }

    /// The result's columns.
    #[inline]
    pub fn columns(&self) -> &[Column] {
        &self.shared_columns().list
    }

    #[inline]
    fn shared_columns(&self) -> &Columns {
        match self.0 {
            #[cfg(feature = "sqlite")]
            Cells::Sqlite(ref row) => row.columns(),
            #[cfg(feature = "postgres")]
            Cells::Postgres(ref row) => row.columns(),
            #[cfg(feature = "mysql")]
            Cells::Mysql(ref columns, _) => columns,
            Cells::Decoded(ref columns, _) => columns,
        }
    }

    #[inline(always)]
    fn value(&self, at: usize) -> Result<Value<'_>, BoxError> {
        match self.0 {
            #[cfg(feature = "sqlite")]
            Cells::Sqlite(ref row) => Ok(row.value(at)),
            #[cfg(feature = "postgres")]
            Cells::Postgres(ref row) => row.value(at),
            #[cfg(feature = "mysql")]
            Cells::Mysql(ref columns, ref row) => Ok(mysql::decode(row, columns, at)),
            Cells::Decoded(_, ref values) => values[at].to_value(),
        }
    }

    #[cold]
    fn no_column(&self, wanted: &dyn fmt::Debug) -> Error {
        let names: Vec<_> = self.columns().iter().map(Column::name).collect();
        let message = format_args!("there is no column {wanted:?}: the row has {names:?}");
        Error::new(ErrorKind::Misuse, message)
    }

    #[cold]
    fn unreadable(&self, at: usize, wanted: &str, reason: BoxError) -> Error {
        let Column { name, type_name } = &self.columns()[at];
        let found = match (&**type_name, self.value(at)) {
            ("", Ok(value)) => value.noun(),
            (type_name, _) => type_name,
        };
        let message = format!("cannot read column {name:?} ({found}) as {wanted}: {reason}");
        Error::new(ErrorKind::Conversion, message).caused_by(reason)
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut map = f.debug_map();
        for (at, column) in self.columns().iter().enumerate() {
            match self.value(at) {
                Ok(value) => map.entry(&column.name, &value),
                Err(reason) => map.entry(&column.name, &reason),
            };
        }
        map.finish()
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        /// Reads the first columns, in order.
        impl<'a, $first: FromValue<'a>, $($rest: FromValue<'a>),*> TryFrom<&'a Row>
            for ($first, $($rest,)*)
        {
            type Error = Error;

            #[inline]
            fn try_from(row: &'a Row) -> Result<Self> {
                let mut _at = 0;
                Ok((row.get(0)?, $(row.get::<$rest>({ _at += 1; _at })?,)*))
            }
        }

        /// Reads the first columns, in order, as types that do not borrow from the row.
        impl<$first: for<'a> FromValue<'a>, $($rest: for<'a> FromValue<'a>),*> TryFrom<Row>
            for ($first, $($rest,)*)
        {
            type Error = Error;

            #[inline]
            fn try_from(row: Row) -> Result<Self> {
                Self::try_from(&row)
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P);
