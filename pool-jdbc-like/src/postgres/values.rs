//! Values on PostgreSQL's wire. Results are binary. Parameters are binary where that is simple, and
//! otherwise text, which the server reads as the parameter's type.

use std::fmt::{self, Write};

use bytes::BytesMut;
use pool_core::BoxError;
use tokio_postgres::types::Type;

use crate::{Date, FromValue, Time, Value};

pub enum Param<'a> {
    Null,
    /// The last so many bytes of a big-endian number.
    Number([u8; 8], usize),
    Binary(&'a [u8]),
    Text(&'a Value<'a>),
}

/// Fits a value to the type of its parameter. `None` if the server would change it without a word.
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
        (
            Value::Timestamp(_, time)
            | Value::TimestampUtc(_, time)
            | Value::TimestampLocal(_, time),
            _,
        ) if matches!(*ty, Type::TIME | Type::TIMETZ)
            || *ty == Type::DATE && *time != Time::default() =>
        {
            None
        }
        _ => Some(Param::Text(value)),
    }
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
    // The server would round, perhaps into the next day, where the others cut off.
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

#[inline(always)]
pub fn decode<'a>(ty: &Type, bytes: &'a [u8]) -> Result<Value<'a>, BoxError> {
    Ok(match *ty {
        Type::BOOL => Value::Bool(bytes != [0]),
        Type::INT2 => Value::Int(i16::from_be_bytes(bytes.try_into()?).into()),
        Type::INT4 => Value::Int(i32::from_be_bytes(bytes.try_into()?).into()),
        Type::INT8 => Value::Int(i64::from_be_bytes(bytes.try_into()?)),
        Type::FLOAT4 => Value::Float(f32::from_be_bytes(bytes.try_into()?).into()),
        Type::FLOAT8 => Value::Float(f64::from_be_bytes(bytes.try_into()?)),
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME => Value::text_or_bytes(bytes),
        Type::BYTEA => Value::Bytes(bytes.into()),
        ref ty => decode_rarer(ty, bytes)?,
    })
}

fn decode_rarer<'a>(ty: &Type, bytes: &'a [u8]) -> Result<Value<'a>, BoxError> {
    const DAY: i64 = 86_400_000_000;
    let endless = |is_late| Value::Text(if is_late { "infinity" } else { "-infinity" }.into());

    Ok(match (ty, bytes) {
        (&Type::OID, _) => Value::Int(u32::from_be_bytes(bytes.try_into()?).into()),
        (&Type::NUMERIC, _) => Value::Decimal(numeric(bytes).ok_or("malformed numeric")?.into()),
        (&Type::UUID, _) => Value::Uuid(bytes.try_into()?),
        (&Type::JSON, text) | (&Type::JSONB, [1, text @ ..]) => {
            Value::Json(str::from_utf8(text)?.into())
        }
        (&Type::DATE, _) => match i32::from_be_bytes(bytes.try_into()?) {
            days @ (i32::MIN | i32::MAX) => endless(days > 0),
            days => Value::Date(date(days.into())),
        },
        (&Type::TIME, _) => Value::Time(time(i64::from_be_bytes(bytes.try_into()?))),
        (&Type::TIMESTAMP | &Type::TIMESTAMPTZ, _) => match i64::from_be_bytes(bytes.try_into()?) {
            micros @ (i64::MIN | i64::MAX) => endless(micros > 0),
            micros => {
                let (date, time) = (date(micros.div_euclid(DAY)), time(micros.rem_euclid(DAY)));
                match *ty {
                    Type::TIMESTAMP => Value::Timestamp(date, time),
                    _ => Value::TimestampUtc(date, time),
                }
            }
        },
        (&Type::VOID, _) => Value::Null,
        (&Type::CHAR | &Type::XML | &Type::UNKNOWN, _) => Value::text_or_bytes(bytes),
        _ => Value::Encoded(bytes.into()),
    })
}

/// From days since 2000-01-01. Years are counted from March, which puts each leap day last.
fn date(days: i64) -> Date {
    let days = days - (31 + 29);
    let (era, day) = (days.div_euclid(146_097), days.rem_euclid(146_097));
    let century = (day / 36_524).min(3);
    let day = day - century * 36_524;
    let (olympiad, day) = (day / 1461, day % 1461);
    let year = (day / 365).min(3);
    let day = day - year * 365;
    // Any five months from March have 153 days.
    let month = (5 * day + 2) / 153;
    let year = 2000 + 400 * era + 100 * century + 4 * olympiad + year + month / 10;
    Date {
        year: year as i32,
        month: ((month + 2) % 12 + 1) as u8,
        day: (day - (153 * month + 2) / 5 + 1) as u8,
    }
}

fn time(micros: i64) -> Time {
    let seconds = micros / 1_000_000;
    Time {
        hour: (seconds / 3600) as u8,
        minute: (seconds / 60 % 60) as u8,
        second: (seconds % 60) as u8,
        nanosecond: (micros % 1_000_000 * 1000) as u32,
    }
}

/// After a header come digits in base 10,000, the first of which has the header's weight.
fn numeric(bytes: &[u8]) -> Option<String> {
    let ([_, weight, sign, scale], digits) = bytes.as_chunks::<2>().0.split_first_chunk()?;
    let mut text = String::from(match u16::from_be_bytes(*sign) {
        0 => "",
        0x4000 => "-",
        0xd000 => return Some("Infinity".into()),
        0xf000 => return Some("-Infinity".into()),
        _ => return Some("NaN".into()),
    });
    let (weight, scale) = (i16::from_be_bytes(*weight), u16::from_be_bytes(*scale));
    let digit = |power: i32| {
        let at = usize::try_from(i32::from(weight) - power).ok();
        at.and_then(|at| digits.get(at))
            .map_or(0, |digit| u16::from_be_bytes(*digit))
    };
    let top = i32::from(weight).max(0);
    write!(text, "{}", digit(top)).ok()?;
    for power in (0..top).rev() {
        write!(text, "{:04}", digit(power)).ok()?;
    }
    if scale > 0 {
        let end = text.len() + 1 + usize::from(scale);
        text.push('.');
        for place in 1..=i32::from(scale.div_ceil(4)) {
            write!(text, "{:04}", digit(-place)).ok()?;
        }
        text.truncate(end);
    }
    Some(text)
}
