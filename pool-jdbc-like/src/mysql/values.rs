//! Values as the driver has them.

use mysql_async::consts::{ColumnFlags, ColumnType};
use mysql_async::{Row, Value as Native};

use crate::row::Columns;
use crate::value::{parse_time, parse_timestamp};
use crate::{Column, Date, Time, Value};

/// The character set of strings that are not text.
const BINARY: u16 = 63;

#[inline]
pub fn encode(value: &Value<'_>) -> Result<Native, &'static str> {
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
        // The driver would send it as a timestamp.
        Value::Date(date) => timestamp(*date, Time::default()).map(|_| date.to_string().into())?,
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
        Native::Bytes(ref bytes) => string(column(), columns, bytes),
        Native::Date(year, month, day, hour, minute, second, micros) => {
            let year = year.into();
            let date = Date { year, month, day };
            match column().column_type() {
                ColumnType::MYSQL_TYPE_DATE => Value::Date(date),
                _ => date_and_time(columns, date, time(hour, minute, second, micros)),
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
fn string<'a>(column: &mysql_async::Column, columns: &Columns, bytes: &'a [u8]) -> Value<'a> {
    use ColumnType::{MYSQL_TYPE_BIT, MYSQL_TYPE_DECIMAL, MYSQL_TYPE_JSON, MYSQL_TYPE_NEWDECIMAL};

    match column.column_type() {
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            Value::Decimal(String::from_utf8_lossy(bytes))
        }
        MYSQL_TYPE_JSON => Value::Json(String::from_utf8_lossy(bytes)),
        MYSQL_TYPE_BIT => unsigned(bytes.iter().fold(0, |n, &byte| n << 8 | u64::from(byte))),
        _ if column.character_set() != BINARY => Value::text_or_bytes(bytes),
        ty => spelt(ty, columns, bytes).unwrap_or(Value::Bytes(bytes.into())),
    }
}

/// A number or a time from a statement that could not be prepared, whose results are all text.
fn spelt<'a>(ty: ColumnType, columns: &Columns, bytes: &'a [u8]) -> Option<Value<'a>> {
    use ColumnType::*;

    let text = || str::from_utf8(bytes).ok();
    let parsed = match ty {
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG
        | MYSQL_TYPE_LONGLONG | MYSQL_TYPE_YEAR => text()?
            .parse()
            .map(Value::Int)
            .or(text()?.parse().map(unsigned))
            .ok(),
        MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE => text()?.parse().ok().map(Value::Float),
        MYSQL_TYPE_TIME => parse_time(text()?).map(Value::Time),
        MYSQL_TYPE_DATE => parse_timestamp(text()?).map(|(date, ..)| Value::Date(date)),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => {
            parse_timestamp(text()?).map(|(date, time, _)| date_and_time(columns, date, time))
        }
        _ => return None,
    };
    parsed.or_else(|| Some(Value::text_or_bytes(bytes)))
}

#[inline]
fn date_and_time(columns: &Columns, date: Date, time: Time) -> Value<'static> {
    match columns.is_local {
        true => Value::TimestampLocal(date, time),
        false => Value::Timestamp(date, time),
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
