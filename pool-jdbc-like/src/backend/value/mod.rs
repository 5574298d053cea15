//! Values, and the Rust types that go into parameters and come out of columns.

#[cfg(feature = "chrono")]
mod chrono;
#[cfg(feature = "rust_decimal")]
mod decimal;
#[cfg(feature = "json")]
mod json;
mod params;
mod standard;
mod temporal;
#[cfg(feature = "time")]
mod time;
#[cfg(feature = "uuid")]
mod uuid;

use std::borrow::Cow;
use std::fmt;

use pool_core::BoxError;

#[cfg(feature = "json")]
pub use json::Json;
pub use params::Params;
pub(crate) use params::{Values, bind};
pub use temporal::{Date, Time};
#[cfg(feature = "mysql")]
pub(crate) use temporal::{parse_time, parse_timestamp};

/// A parameter or a column's value, in a form that is the same for every database.
///
/// A database without one of these types stores the nearest that it has: SQLite a boolean as an
/// integer, and a date as text. [`FromValue`] accepts those forms too.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// `NULL`.
    Null,
    /// A boolean.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// The digits of an integer that is beyond an `i64`.
    BigInt(Cow<'a, str>),
    /// A floating-point number.
    Float(f64),
    /// An exact number, in plain digits such as `-12.50`.
    Decimal(Cow<'a, str>),
    /// Text. As a parameter it also stands for any type that the database can read from text.
    Text(Cow<'a, str>),
    /// Bytes.
    Bytes(Cow<'a, [u8]>),
    /// A date.
    Date(Date),
    /// A time of day.
    Time(Time),
    /// A date and time in no particular zone.
    Timestamp(Date, Time),
    /// An instant, as its date and time in UTC.
    TimestampUtc(Date, Time),
    /// A date and time from a MySQL session whose time zone is not UTC. It names no instant.
    TimestampLocal(Date, Time),
    /// A UUID.
    Uuid([u8; 16]),
    /// A JSON document.
    Json(Cow<'a, str>),
    /// Any other PostgreSQL type, in that type's binary format.
    Encoded(Cow<'a, [u8]>),
}

/// A type that can be a parameter.
///
/// ```
/// use pool_jdbc_like::pool_core::BoxError;
/// use pool_jdbc_like::{FromValue, ToValue, Value};
///
/// struct Cents(i64);
///
/// impl ToValue for Cents {
///     fn to_value(&self) -> Result<Value<'_>, BoxError> {
///         self.0.to_value()
///     }
/// }
///
/// impl FromValue<'_> for Cents {
///     fn from_value(value: Value<'_>) -> Result<Self, BoxError> {
///         i64::from_value(value).map(Cents)
///     }
/// }
/// ```
pub trait ToValue {
    /// The value to bind.
    ///
    /// # Errors
    ///
    /// If it has none. The statement then fails with an error that names the parameter.
    fn to_value(&self) -> Result<Value<'_>, BoxError>;
}

/// A type that a column can be read as. It may borrow from the row. See [`ToValue`] for an example.
pub trait FromValue<'a>: Sized {
    /// Converts a column's value.
    ///
    /// # Errors
    ///
    /// If that would lose data. Give the reason only: the row adds the column and both types.
    fn from_value(value: Value<'a>) -> Result<Self, BoxError>;
}

impl Value<'_> {
    /// The same value, borrowing nothing.
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(value),
            Self::Int(value) => Value::Int(value),
            Self::BigInt(digits) => Value::BigInt(digits.into_owned().into()),
            Self::Float(value) => Value::Float(value),
            Self::Decimal(digits) => Value::Decimal(digits.into_owned().into()),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Value::Bytes(bytes.into_owned().into()),
            Self::Date(date) => Value::Date(date),
            Self::Time(time) => Value::Time(time),
            Self::Timestamp(date, time) => Value::Timestamp(date, time),
            Self::TimestampUtc(date, time) => Value::TimestampUtc(date, time),
            Self::TimestampLocal(date, time) => Value::TimestampLocal(date, time),
            Self::Uuid(bytes) => Value::Uuid(bytes),
            Self::Json(text) => Value::Json(text.into_owned().into()),
            Self::Encoded(bytes) => Value::Encoded(bytes.into_owned().into()),
        }
    }

    /// The text that a database reads as this value. It is `None` for NULL, for bytes, and for a
    /// date or a time that does not exist.
    pub fn to_text(&self) -> Option<String> {
        let has_text = !matches!(self, Self::Null | Self::Bytes(_) | Self::Encoded(_));
        (has_text && self.is_on_the_calendar()).then(|| self.spelling().to_string())
    }

    /// A text column may hold invalid UTF-8, which is returned as bytes.
    #[inline]
    pub(crate) fn text_or_bytes(bytes: &[u8]) -> Value<'_> {
        str::from_utf8(bytes).map_or(Value::Bytes(bytes.into()), |text| Value::Text(text.into()))
    }

    /// Names the variant in a message.
    pub(crate) fn noun(&self) -> &'static str {
        match self {
            Self::Null => "NULL",
            Self::Bool(_) => "a boolean",
            Self::Int(_) | Self::BigInt(_) => "an integer",
            Self::Float(_) => "a float",
            Self::Decimal(_) => "a decimal",
            Self::Text(_) => "text",
            Self::Bytes(_) => "bytes",
            Self::Date(_) => "a date",
            Self::Time(_) => "a time",
            Self::Timestamp(..) | Self::TimestampUtc(..) | Self::TimestampLocal(..) => {
                "a timestamp"
            }
            Self::Uuid(_) => "a UUID",
            Self::Json(_) => "JSON",
            Self::Encoded(_) => "in a PostgreSQL binary format",
        }
    }

    /// The error for reading this value as a type that does not take it.
    #[cold]
    pub(crate) fn mismatch(&self) -> BoxError {
        match self {
            Self::Null => "the value is NULL, which needs an Option".into(),
            _ => format!("the value is {}", self.noun()).into(),
        }
    }

    /// False for a date or a time that does not exist.
    pub(crate) fn is_on_the_calendar(&self) -> bool {
        match *self {
            Self::Date(date) => date.exists(),
            Self::Time(time) => time.exists(),
            Self::Timestamp(date, time)
            | Self::TimestampUtc(date, time)
            | Self::TimestampLocal(date, time) => date.exists() && time.exists(),
            _ => true,
        }
    }

    /// About how many bytes it takes to send.
    pub(crate) fn size(&self) -> usize {
        16 + match self {
            Self::Decimal(text) | Self::Text(text) | Self::Json(text) => text.len(),
            Self::Bytes(bytes) | Self::Encoded(bytes) => bytes.len(),
            _ => 0,
        }
    }

    /// The text that databases read as this value. NULL and bytes have none, and show as nothing.
    pub(crate) fn spelling(&self) -> impl fmt::Display {
        fmt::from_fn(move |f| match self {
            Self::Null | Self::Bytes(_) | Self::Encoded(_) => Ok(()),
            Self::Bool(value) => write!(f, "{}", u8::from(*value)),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value}"),
            Self::BigInt(text) | Self::Decimal(text) | Self::Text(text) | Self::Json(text) => {
                f.write_str(text)
            }
            Self::Date(date) => write!(f, "{date}"),
            Self::Time(time) => write!(f, "{time}"),
            Self::Timestamp(date, time)
            | Self::TimestampUtc(date, time)
            | Self::TimestampLocal(date, time) => {
                write!(f, "{date} {time}")
            }
            Self::Uuid(bytes) => write!(f, "{}", ::uuid::Uuid::from_bytes(*bytes)),
        })
    }
}

impl ToValue for Value<'_> {
    #[inline]
    fn to_value(&self) -> Result<Value<'_>, BoxError> {
        Ok(match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            Self::Bytes(bytes) => Value::Bytes(Cow::Borrowed(bytes)),
            other => other.clone(),
        })
    }
}

impl<'a> FromValue<'a> for Value<'a> {
    #[inline]
    fn from_value(value: Self) -> Result<Self, BoxError> {
        Ok(value)
    }
}

const INEXACT: &str = "the value does not fit exactly";
#[cfg(any(feature = "chrono", feature = "time", feature = "mysql"))]
pub(crate) const NOT_UTC: &str = "the session's time zone is not UTC, so an instant would shift: \
    use a type without a zone, or put `SET time_zone = '+00:00'` in the init SQL";

/// Plain digits without the zeros that end a fraction.
fn without_trailing_zeros(digits: &str) -> &str {
    match digits.contains('.') {
        true => digits.trim_end_matches('0').trim_end_matches('.'),
        false => digits,
    }
}
