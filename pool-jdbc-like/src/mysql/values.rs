//! Values as the driver has them.

use mysql_async::consts::{ColumnFlags, ColumnType};
use mysql_async::{Row, Value as Native};

use crate::row::Columns;
use crate::{Column, Date, Error, Result, Time, Value};

/// The character set of strings that are not text.
const BINARY: u16 = 63;

pub fn encode_all(params: &[Value<'_>]) -> Result<Vec<Native>> {
    let mut natives = Vec::with_capacity(params.len());
    for (at, value) in params.iter().enumerate() {
        natives.push(encode(value).map_err(|reason| Error::parameter(at, reason))?);
    }
    Ok(natives)
}

#[inline]
fn encode(value: &Value<'_>) -> Result<Native, &'static str> {
    let timestamp = |date: Date, time: Time| match u16::try_from(date.year) {
        Ok(year @ ..=9999) => {
            let (Time { hour, minute, .. }, micros) = (time, time.nanosecond / 1000);
            Ok(Native::Date(
                year,
                date.month,
                date.day,
                hour,
                minute,
                time.second,
                micros,
            ))
        }
        _ => Err("MySQL's years go from 0 to 9999"),
    };
    Ok(match value {
        Value::Null => Native::NULL,
        Value::Bool(value) => Native::Int((*value).into()),
        Value::Int(int) => Native::Int(*int),
        Value::Float(float) if float.is_finite() => Native::Double(*float),
        Value::Float(_) => return Err("MySQL has no NaN or infinity"),
        Value::BigInt(digits) if let Ok(large) = digits.parse() => Native::UInt(large),
        Value::Text(text) | Value::Json(text) => Native::Bytes(text.as_bytes().into()),
        Value::Bytes(bytes) | Value::Encoded(bytes) => Native::Bytes(bytes.to_vec()),
        Value::Date(date) => timestamp(*date, Time::default())?,
        Value::Timestamp(date, time)
        | Value::TimestampUtc(date, time)
        | Value::TimestampLocal(date, time) => timestamp(*date, *time)?,
        Value::Time(t) => Native::Time(false, 0, t.hour, t.minute, t.second, t.nanosecond / 1000),
        Value::BigInt(_) | Value::Decimal(_) | Value::Uuid(_) => {
            Native::Bytes(value.spelling().to_string().into())
        }
    })
}

#[inline(always)]
pub fn decode<'a>(row: &'a Row, columns: &Columns, at: usize) -> Value<'a> {
    let column = || &row.columns_ref()[at];
    let time = |hour, minute, second, micros: u32| Time {
        hour,
        minute,
        second,
        nanosecond: micros.saturating_mul(1000),
    };
    match *row.as_ref(at).unwrap_or(&Native::NULL) {
        Native::NULL => Value::Null,
        Native::Int(int) => Value::Int(int),
        Native::UInt(int) => unsigned(int),
        Native::Float(float) => Value::Float(float.into()),
        Native::Double(float) => Value::Float(float),
        Native::Bytes(ref bytes) => string(column(), bytes),
        Native::Date(year, month, day, hour, minute, second, micros) => {
            let year = year.into();
            let date = Date { year, month, day };
            match column().column_type() {
                ColumnType::MYSQL_TYPE_DATE => Value::Date(date),
                _ if columns.is_local => {
                    Value::TimestampLocal(date, time(hour, minute, second, micros))
                }
                _ => Value::Timestamp(date, time(hour, minute, second, micros)),
            }
        }
        Native::Time(false, 0, hour, minute, second, micros) => {
            Value::Time(time(hour, minute, second, micros))
        }
        // A span, and no time of day.
        Native::Time(is_negative, days, hours, minutes, seconds, micros) => {
            let sign = if is_negative { "-" } else { "" };
            let hours = u64::from(days) * 24 + u64::from(hours);
            let rest = time(0, minutes, seconds, micros).to_string();
            Value::Text(format!("{sign}{hours:02}{}", &rest[2..]).into())
        }
    }
}

fn unsigned(int: u64) -> Value<'static> {
    i64::try_from(int).map_or_else(|_| Value::BigInt(int.to_string().into()), Value::Int)
}

#[inline]
fn string<'a>(column: &mysql_async::Column, bytes: &'a [u8]) -> Value<'a> {
    use ColumnType::{MYSQL_TYPE_BIT, MYSQL_TYPE_DECIMAL, MYSQL_TYPE_JSON, MYSQL_TYPE_NEWDECIMAL};

    match column.column_type() {
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            Value::Decimal(String::from_utf8_lossy(bytes))
        }
        MYSQL_TYPE_JSON => Value::Json(String::from_utf8_lossy(bytes)),
        MYSQL_TYPE_BIT => unsigned(bytes.iter().fold(0, |n, &byte| n << 8 | u64::from(byte))),
        _ if column.character_set() == BINARY => Value::Bytes(bytes.into()),
        _ => Value::text_or_bytes(bytes),
    }
}

pub fn read_column(column: &mysql_async::Column) -> Column {
    use ColumnType::*;

    let (flags, is_binary) = (column.flags(), column.character_set() == BINARY);
    let either = |text, binary| if is_binary { binary } else { text };
    let integer = |name| match flags.contains(ColumnFlags::UNSIGNED_FLAG) {
        true => Column::new(&column.name_str(), &format!("{name} UNSIGNED")),
        false => Column::new(&column.name_str(), name),
    };
    let type_name = match column.column_type() {
        MYSQL_TYPE_TINY => return integer("TINYINT"),
        MYSQL_TYPE_SHORT => return integer("SMALLINT"),
        MYSQL_TYPE_INT24 => return integer("MEDIUMINT"),
        MYSQL_TYPE_LONG => return integer("INT"),
        MYSQL_TYPE_LONGLONG => return integer("BIGINT"),
        _ if flags.contains(ColumnFlags::ENUM_FLAG) => "ENUM",
        _ if flags.contains(ColumnFlags::SET_FLAG) => "SET",
        MYSQL_TYPE_NEWDECIMAL => "DECIMAL",
        MYSQL_TYPE_STRING => either("CHAR", "BINARY"),
        MYSQL_TYPE_VARCHAR | MYSQL_TYPE_VAR_STRING => either("VARCHAR", "VARBINARY"),
        MYSQL_TYPE_TINY_BLOB | MYSQL_TYPE_BLOB | MYSQL_TYPE_MEDIUM_BLOB | MYSQL_TYPE_LONG_BLOB => {
            either("TEXT", "BLOB")
        }
        // The protocol's name is the SQL one.
        other => &format!("{other:?}").replace("MYSQL_TYPE_", ""),
    };
    Column::new(&column.name_str(), type_name)
}
