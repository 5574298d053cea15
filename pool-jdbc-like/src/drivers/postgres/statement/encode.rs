//! Parameters on PostgreSQL's wire. They are binary where that is simple, and otherwise text, which
//! the server reads as the parameter's type.

use std::fmt::{self, Write};

use bytes::BytesMut;
use tokio_postgres::types::Type;

use crate::backend::{Date, FromValue, Time, Value};

pub enum Param<'a> {
    Null,
    /// A big-endian number, and how many of its last bytes to send.
    Number([u8; 8], usize),
    Binary(&'a [u8]),
    Text(&'a Value<'a>),
}

/// Fits a value to the type of its parameter. `None` means that the server would silently change
/// it.
#[inline]
pub fn encode<'a>(
    value: &'a Value<'a>,
    ty: &Type,
    is_in_utc: impl Fn() -> bool,
) -> Option<Param<'a>> {
    match (value, ty) {
        (Value::Null, _) => Some(Param::Null),
        (&Value::Int(n), &Type::INT2 | &Type::INT4 | &Type::INT8) => integer(n, ty),
        (Value::Float(_) | Value::Decimal(_), &Type::INT2 | &Type::INT4 | &Type::INT8) => {
            integer(i64::from_value(value.clone()).ok()?, ty)
        }
        (&Value::Int(n), &Type::FLOAT8) if n as f64 as i128 != n.into() => None,
        (&Value::Int(n), &Type::FLOAT4) if n as f32 as i128 != n.into() => None,
        (&Value::Bool(value), &Type::BOOL) => {
            Some(Param::Number(i64::from(value).to_be_bytes(), 1))
        }
        (&Value::Float(float), &Type::FLOAT8) => Some(Param::Number(float.to_be_bytes(), 8)),
        (Value::Bytes(bytes), &Type::BYTEA) | (Value::Encoded(bytes), _) => {
            Some(Param::Binary(bytes))
        }
        (Value::Text(text) | Value::Json(text), &Type::BYTEA | &Type::TEXT | &Type::VARCHAR) => {
            Some(Param::Binary(text.as_bytes()))
        }
        (Value::Bytes(_), _) | (_, &Type::BYTEA) => None,
        (Value::Uuid(bytes), &Type::UUID) => Some(Param::Binary(bytes)),
        (Value::TimestampUtc(..), &Type::TIMESTAMP | &Type::DATE) if !is_in_utc() => None,
        _ if loses_a_part(value, ty) => None,
        _ => Some(Param::Text(value)),
    }
}

/// Whether this type would drop a timestamp's date or its time of day.
#[inline]
fn loses_a_part(value: &Value<'_>, ty: &Type) -> bool {
    use Value::{Timestamp, TimestampLocal, TimestampUtc};
    let (Timestamp(_, time) | TimestampUtc(_, time) | TimestampLocal(_, time)) = value else {
        return false;
    };
    matches!(*ty, Type::TIME | Type::TIMETZ) || *ty == Type::DATE && *time != Time::default()
}

#[inline]
fn integer(int: i64, ty: &Type) -> Option<Param<'static>> {
    let (size, fits) = match *ty {
        Type::INT2 => (2, i16::try_from(int).is_ok()),
        Type::INT4 => (4, i32::try_from(int).is_ok()),
        _ => (8, true),
    };
    fits.then_some(Param::Number(int.to_be_bytes(), size))
}

impl Param<'_> {
    pub fn is_binary(&self) -> bool {
        !matches!(self, Self::Text(_))
    }

    #[inline]
    pub fn write(&self, out: &mut BytesMut) -> fmt::Result {
        match *self {
            Self::Null => {}
            Self::Number(bytes, size) => out.extend_from_slice(&bytes[8 - size..]),
            Self::Binary(bytes) => out.extend_from_slice(bytes),
            Self::Text(value) => write_text(value, out)?,
        }
        Ok(())
    }
}

fn write_text(value: &Value<'_>, out: &mut BytesMut) -> fmt::Result {
    // The server would round to microseconds, perhaps into the next day. Other databases truncate.
    let cut = |time: Time| Time {
        nanosecond: time.nanosecond / 1000 * 1000,
        ..time
    };
    let (date, time, zone) = match *value {
        Value::Time(time) => return write!(out, "{}", cut(time)),
        Value::Date(date) => (date, None, ""),
        Value::Timestamp(date, time) | Value::TimestampLocal(date, time) => (date, Some(time), ""),
        Value::TimestampUtc(date, time) => (date, Some(time), "+00"),
        _ => return write!(out, "{}", value.spelling()),
    };
    let (year, era) = match date.year {
        1.. => (date.year, ""),
        _ => (1_i32.saturating_sub(date.year), " BC"),
    };
    write!(out, "{}", Date { year, ..date })?;
    if let Some(time) = time.map(cut) {
        write!(out, " {time}{zone}")?;
    }
    out.write_str(era)
}
